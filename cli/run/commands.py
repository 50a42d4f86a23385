"""Run evaluations, and steer them."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import options as o
from ..terminal import err, out, print_json, say, table, text

app = typer.Typer()

AGENT = (
    "A name, careful, careless, openai:MODEL, anthropic:MODEL, python:MODULE:NAME, cmd:COMMAND or a URL. "
    "Give two to compare them, the baseline first."
)
Tag = Annotated[list[str] | None, Option(help="Only scenarios with this tag or id, which can hold * and ?.")]
Exclude = Annotated[list[str] | None, Option(help="Leave out scenarios with this tag or id.")]
MaxRuns = Annotated[int | None, Option(help="Cap on runs.")]
MaxModelCalls = Annotated[int | None, Option(help="Cap on model calls.")]
MaxDuration = Annotated[str | None, Option(help="Cap on time, such as 4h.")]


@app.command()
def run(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH...]", help="Scenario files, folders or bundled suites.")
    ] = None,
    agent: Annotated[list[str] | None, Option(help=AGENT)] = None,
    trials: Annotated[int | None, Option(help="Runs of each scenario.")] = None,
    concurrency: Annotated[int | None, Option(help="Runs at once: 32 scripted, 8 live.")] = None,
    seed: Annotated[int | None, Option(help="For faults, order and the bundled agents.")] = None,
    tag: Tag = None,
    exclude: Exclude = None,
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N scenarios.")] = None,
    failed: Annotated[str | None, Option(metavar="ID", help="Only what did not pass in this evaluation.")] = None,
    debug: Annotated[bool, Option("--debug", help="One run at a time, on the terminal, with no deadline.")] = False,
    name: o.NewId = None,
    detach: o.Detach = False,
    in_process: o.InProcess = False,
    sweep: Annotated[bool, Option("--sweep", help="Try every fault at every call.")] = False,
    pairs: Annotated[bool, Option("--pairs", help="Sweep pairs of faults too.")] = False,
    allow_real_writes: Annotated[
        bool, Option("--allow-real-writes", help="Let a sweep repeat kept tools' writes that no copy takes in.")
    ] = False,
    save: Annotated[Path | None, Option(metavar="DIR", help="Where a sweep saves its failures.")] = None,
    record: Annotated[Path | None, Option(metavar="FILE", help="Keep a recording for --replay.")] = None,
    replay: Annotated[
        str | None, Option(metavar="FILE|ID", help="Answer every call from a recording, an evaluation or a run.")
    ] = None,
    vary: Annotated[
        int | None, Option(metavar="N", help="Add N rewordings of each request, which are kept in rewordings.yaml.")
    ] = None,
    user_model: Annotated[
        str | None, Option(help="Plays the user where a scenario asks, and rewords requests.")
    ] = None,
    judge_model: o.JudgeModel = None,
    reader: o.ReaderName = None,
    max_runs: MaxRuns = None,
    max_model_calls: MaxModelCalls = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_duration: MaxDuration = None,
    requests_per_minute: Annotated[float | None, Option(help="Pace model calls, across workers.")] = None,
    profile: o.ProfileFile = None,
    baseline: o.Baseline = None,
    until_decided: Annotated[
        bool, Option("--until-decided", help="Play further trials until the gate passes, fails or reaches a cap.")
    ] = False,
    junit: o.Junit = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Run scenarios against an agent, and judge each run."""
    from ...api.run.launch import Launch
    from ...api.run.stopping import DecidedBy
    from .launching import launch
    from .outputs import Outputs

    given = {
        "trials": trials,
        "concurrency": concurrency,
        "seed": seed,
        "tags": tag,
        "exclude": exclude,
        "limit": limit,
        "record": record and True,
        "allow_real_writes": allow_real_writes or None,
        "sweep": "pairs" if pairs else "single" if sweep else None,
        "user_model": user_model,
        "max_runs": max_runs,
        "max_model_calls": max_model_calls,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
        "max_duration": max_duration,
        "requests_per_minute": requests_per_minute,
        "judge_model": judge_model,
        "reader": reader,
    }
    decided_by = DecidedBy(profile, baseline) if until_decided else None
    asked = Launch(paths or [], agent or [], given, detach, in_process, replay, failed, debug, decided_by, vary)
    raise typer.Exit(launch(asked, name, Outputs(junit, html, profile, baseline, save, record), as_json))


@app.command()
def rejudge(
    earlier: Annotated[str, Argument(metavar="ID", help="An evaluation's id, or an exported file.")],
    paths: Annotated[list[str] | None, Argument(metavar="[PATH...]", help="By default, the paths that it ran.")] = None,
    tag: Tag = None,
    exclude: Exclude = None,
    name: o.NewId = None,
    judge_model: o.JudgeModel = None,
    reader: o.ReaderName = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    profile: o.ProfileFile = None,
    baseline: o.Baseline = None,
    junit: o.Junit = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Judge stored runs by today's expectations, as a new evaluation. It runs no agent."""
    from .launching import judge_again
    from .outputs import Outputs

    given = {
        "tags": tag,
        "exclude": exclude,
        "judge_model": judge_model,
        "reader": reader,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
    }
    raise typer.Exit(judge_again(earlier, paths or [], given, name, Outputs(junit, html, profile, baseline), as_json))


@app.command()
def resume(
    name: o.Id,
    detach: Annotated[bool, Option("--detach", help="Lift the pause, and do not wait.")] = False,
    profile: o.ProfileFile = None,
    baseline: o.Baseline = None,
    junit: o.Junit = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Go on with a paused or interrupted evaluation, and wait for it."""
    from .launching import go_on
    from .outputs import Outputs

    raise typer.Exit(go_on(name, Outputs(junit, html, profile, baseline), as_json, detach=detach))


@app.command()
def retry(
    name: o.Id,
    max_runs: MaxRuns = None,
    max_model_calls: MaxModelCalls = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_duration: MaxDuration = None,
    detach: Annotated[bool, Option("--detach", help="Leave it to the shared workers, and do not wait.")] = False,
    profile: o.ProfileFile = None,
    baseline: o.Baseline = None,
    junit: o.Junit = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Make an evaluation's errored and unmade runs again, perhaps under a higher cap. A fail is never run again."""
    from .launching import go_on
    from .outputs import Outputs

    caps = {
        "max_runs": max_runs,
        "max_model_calls": max_model_calls,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
        "max_duration": max_duration,
    }
    raise typer.Exit(go_on(name, Outputs(junit, html, profile, baseline), as_json, detach=detach, retry_under=caps))


@app.command()
def pause(name: o.Id, as_json: o.AsJson = False) -> None:
    """Start no new run or model call until it is resumed."""
    import asyncio

    from ...api.project.evaluations import open_evaluations

    asyncio.run(open_evaluations(name).steer(name, "pause"))
    print_json({"id": name, "state": "paused"}) if as_json else say(f"Paused. To go on: seatrial resume {name}")


@app.command()
def cancel(name: o.Id, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
    """End an evaluation. The runs not made stay in its figures."""
    import asyncio

    from ...api.project.evaluations import open_evaluations

    asyncio.run(open_evaluations(name).steer(name, "cancel", reason))
    print_json({"id": name, "state": "cancelled"}) if as_json else say(f"Cancelled. Its results: seatrial show {name}")


@app.command()
def status(
    name: Annotated[str | None, Argument(metavar="[ID]", help="Only this one.")] = None, as_json: o.AsJson = False
) -> None:
    """List evaluations, and the approvals that they wait for."""
    from dataclasses import asdict

    from ...api.project.evaluations import RemoteEvaluations, open_evaluations, under_way_here

    evaluations = open_evaluations(name)
    found = [evaluations.status(name)] if name else evaluations.listed()
    waiting = evaluations.approvals(name)
    if isinstance(evaluations, RemoteEvaluations) and not name:
        for local in under_way_here():
            here = open_evaluations(local)
            found.insert(0, here.status(local))
            waiting += here.approvals(local)
    if as_json:
        listed = found[0].model_dump() if name else {"evaluations": found}
        print_json({**listed, "approvals": [asdict(question) for question in waiting]})
        return
    if found:
        rows = ([s.id, s.state, f"{s.done:,}/{s.total:,}", s.result, s.agent, s.mode, s.started] for s in found)
        out.print(table("id", "state", "runs", "", "agent", "mode", "started", rows=rows))
    else:
        out.print(text("There are no evaluations yet."))
    for question in waiting:
        say(f"\n{question.evaluation}/{question.run} waits for approval of {question.readable}", style="yellow")
        say(f"  seatrial approve {question.id}    or    seatrial reject {question.id} --reason ...")
    for each in found:
        _show_trouble(each.id, each.state, each.reason)


def _show_trouble(evaluation: str, state: str, reason: str | None) -> None:
    has_stopped = state == "paused" and reason
    if has_stopped:
        say(f"\n{evaluation} stopped: {reason}", style="yellow")
    if state == "running" and reason:
        say(f"\n{evaluation}: {reason}", style="yellow")
    if has_stopped or state == "interrupted":
        say(f"To go on: seatrial resume {evaluation}", style="dim", to=err)


@app.command()
def show(
    name: Annotated[str, Argument(metavar="ID", help="An evaluation, or one run as EVALUATION/NUMBER.")],
    step: Annotated[int | None, Option(metavar="N", help="Print one step of a run in full.")] = None,
    logs: Annotated[bool, Option("--logs", help="Print what a run's agent printed, and any traceback.")] = False,
    junit: o.Junit = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Print an evaluation's summary, or one run step by step."""
    from ...api.project.evaluations import open_evaluations
    from . import outputs
    from .report import show_run
    from .steps import show_logs, show_step

    if "/" not in name:
        if logs or step is not None:
            raise typer.BadParameter(f"--step and --logs take one run, such as {name}/1")
        outputs.show(name, junit, html, as_json)
        return
    timeline = open_evaluations(name).timeline(name)
    if step is not None:
        print_json(timeline.step(step)) if as_json else show_step(timeline.step(step))
    elif logs:
        print_json({"logs": timeline.logs, "tracebacks": timeline.tracebacks}) if as_json else show_logs(timeline)
    else:
        print_json(timeline.as_json()) if as_json else show_run(timeline)


ApprovalId = Annotated[
    str, Argument(metavar="APPROVAL", help="As `status` lists it; or a run or evaluation with one waiting.")
]


@app.command()
def approve(approval: ApprovalId, by: o.By = None, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
    """Let one waiting call go ahead, once."""
    _decide(approval, True, by, reason, as_json)


@app.command()
def reject(approval: ApprovalId, by: o.By = None, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
    """Refuse one waiting call."""
    _decide(approval, False, by, reason, as_json)


def _decide(approval: str, approved: bool, by: str | None, reason: str | None, as_json: bool) -> None:
    import asyncio

    from ...api.project.evaluations import open_evaluations

    question = asyncio.run(open_evaluations(approval, by).decide(approval, approved=approved, reason=reason))
    print_json(question) if as_json else say(f"{question.by} {question.decision} {question.readable}")


@app.command()
def verify(
    name: Annotated[str | None, Argument(metavar="[ID]", help="An evaluation to check as well.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Check that the audit log, and an evaluation's evidence, are as they were written."""
    from ...api.project.evaluations import open_evaluations
    from ...common.formatting import plural

    found = open_evaluations(name).verify(name)
    if as_json:
        print_json({"id": name, "verified": not found.problems, "problems": found.problems})
    else:
        unsealed = "" if found.sealed else " It has not finished, so is not yet sealed."
        evidence = f"The evidence of {found.runs:,} runs is intact.{unsealed}\n" if name else ""
        say("\n".join(found.problems) or f"{evidence}The audit log of {plural(found.actions, 'action')} is intact.")
    raise typer.Exit(1 if found.problems else 0)


@app.command()
def log(
    limit: Annotated[int, Option(min=1, max=100_000, help="How many of the latest entries.")] = 50,
    as_json: o.AsJson = False,
) -> None:
    """Print the audit log: who started, steered, approved or triaged what."""
    from ...api.project.evaluations import open_evaluations
    from ...common.formatting import timestamp

    actions = open_evaluations().actions(limit)
    rows = ([text(timestamp(a.at), "dim"), a.by, a.what, a.subject, a.reason or ""] for a in actions)
    print_json({"actions": actions}) if as_json else out.print(table("when", "who", "did", "to", "why", rows=rows))
