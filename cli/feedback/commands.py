"""Close the loop: the failure registry, drift, error budgets and readiness."""

from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ...common.formatting import format_number, format_p_value
from .. import options as o
from ..terminal import INCONCLUSIVE, headline, out, print_json, say, table, text, verdict

if TYPE_CHECKING:
    from ...evidence.failures import KnownFailure

app = typer.Typer()
registry = typer.Typer(
    no_args_is_help=True, help="Follow each kind of failure from first sight to closed.", rich_markup_mode=None
)
app.add_typer(registry, name="failures")

FailureId = Annotated[str, Argument(metavar="FAILURE", help="A failure's id.")]


@registry.command("list")
def list_(
    state: Annotated[str | None, Option(help="Only those in this state.")] = None, as_json: o.AsJson = False
) -> None:
    """List the failures, first those that block releases."""
    from ...api.project.failures import open_failures

    found = [failure for failure in open_failures().listed() if state in (None, failure.state)]
    if as_json:
        print_json({"failures": found})
        return
    rows = (
        [
            f.id,
            f"{f.severity} blocks" if f.blocks_releases else f.severity or "",
            f"{f.state} (lapsed)" if f.lapsed else f.state,
            f"{f.count:,}",
            f.title,
            f.owner or "",
            text(f.example, "dim"),
        ]
        for f in found
    )
    out.print(
        table("id", "", "state", "seen", "failure", "owner", "such as", rows=rows) if found else "There are none."
    )


@registry.command()
def show(name: FailureId, as_json: o.AsJson = False) -> None:
    """Print one failure, its history, and its next step."""
    from ...api.project.failures import open_failures
    from ...common.formatting import plural, timestamp

    failure = open_failures().get(name)
    if as_json:
        print_json(failure)
        return
    seen = f"Seen {plural(failure.count, 'time')}, in {', '.join(failure.seen_in[:5])}"
    say(f"{failure.first_departure}\nLayers: {', '.join(failure.layers)}. {seen}")
    for each in failure.reports:
        about = ", ".join(filter(None, (each.version, each.reference, each.trace, each.run)))
        say(f"{timestamp(each.at)} {each.by} reported: {each.summary}" + (f" ({about})" if about else ""))
        if each.impact:
            say(f"  Effect on users: {each.impact}")
    if failure.history:
        out.print(
            table(
                "",
                "",
                "",
                "",
                rows=([text(timestamp(m.at), "dim"), m.state, m.by, m.evidence] for m in failure.history),
            )
        )
    _tell(failure)


@registry.command()
def report(
    summary: Annotated[str, Argument(metavar="SUMMARY", help="What went wrong.")],
    impact: Annotated[str | None, Option(metavar="TEXT", help="Its effect on users.")] = None,
    conversation: Annotated[
        Path | None, Option(metavar="FILE", help="The conversation or its trace, in any form that `audit` reads.")
    ] = None,
    rules: Annotated[Path | None, Option(metavar="FILE", help="Audit rules for that conversation.")] = None,
    trace: Annotated[str | None, Option(metavar="ID", help="In place of a file, a trace that a rollout has.")] = None,
    run: Annotated[str | None, Option(metavar="ID/N", help="In place of a file, a stored run.")] = None,
    version: Annotated[str | None, Option(metavar="NAME", help="The version of the agent that failed.")] = None,
    reference: Annotated[str | None, Option(metavar="TEXT", help="Where to read more, such as a ticket.")] = None,
    by: o.By = None,
    as_json: o.AsJson = False,
) -> None:
    """Enter a failure that a person saw. The same report again changes nothing."""
    from ...api.feedback.reports import report_from
    from ...api.project.failures import open_failures

    words = {
        "summary": summary,
        "impact": impact,
        "trace": trace,
        "run": run,
        "version": version,
        "reference": reference,
    }
    receipt = open_failures(by).report(report_from(words, conversation, rules))
    if as_json:
        print_json(receipt)
        return
    say(verdict(receipt.state), f"{receipt.id}: {receipt.title}")
    if receipt.repeated:
        say("note: this was reported before, so nothing has changed", style="yellow")
    if receipt.run:
        say(f"Its conversation is the run {receipt.run}.")
    elif trace:
        say("note: no rollout has judged that trace, so only its id is kept; give it as --conversation", style="yellow")
    say(f"Next: seatrial failures show {receipt.id}")


@registry.command()
def triage(
    name: FailureId,
    severity: Annotated[str, Option(help="P0 to P3. An open P0, or a P1 in scope, blocks releases.")],
    owner: Annotated[str, Option(help="The person or the team that will fix it and close it.")],
    layer: Annotated[list[str] | None, Option(help="Where its root cause lies.")] = None,
    take_up: Annotated[bool, Option("--take-up", help="End its won't-fix, or its mark as a duplicate.")] = False,
    by: o.By = None,
) -> None:
    """Give a failure its severity and owner. Lowering a P0 waits for `approve`."""
    from ...api.project.failures import Triage, open_failures

    change = Triage(severity=severity, owner=owner, layers=tuple(layer or ()), take_up=take_up)
    _tell_or_wait(open_failures(by).change(name, change))


@registry.command()
def scenario(
    name: FailureId,
    folder: Annotated[Path, Option("--out", metavar="DIR", help="Where to write it.")] = Path("repairs"),
    run: Annotated[str | None, Option(help="The run to go by, in place of its first.")] = None,
    expect: Annotated[
        Path | None, Option(metavar="FILE", help="What the agent should have done, as under a scenario's `expect`.")
    ] = None,
) -> None:
    """Write a failure as a redacted scenario."""
    from ...api.feedback.regression import AddedExpectations
    from ...api.project.failures import ScenarioRequest, open_failures
    from ...api.starter import write_new
    from ...common.inputs.validation import load

    asked = ScenarioRequest(run=run, expect=load(AddedExpectations, expect) if expect else None)
    files = open_failures().scenario(name, asked, folder)
    written = write_new(folder, {Path(file): text for file, text in files.items()})
    for proof in takewhile(lambda line: line.startswith("# "), files[written[0].name].splitlines()):
        say(proof.removeprefix("# "))
    say(
        f"Wrote {written[0]} and its world. Next:\n  seatrial run {written[0]} --agent OLD --id "
        f"ID\n  seatrial failures advance {name} --evaluation ID"
    )


@registry.command()
def advance(
    name: FailureId,
    evaluation: Annotated[str | None, Option(metavar="ID", help="Shows it reproduced, fixed, or past a gate.")] = None,
    rollout: Annotated[str | None, Option(metavar="ID", help="Gives the fix traffic.")] = None,
    by: o.By = None,
) -> None:
    """Move a failure on, as far as this evidence takes it."""
    from ...api.project.failures import Advance, open_failures
    from ...api.project.releases import open_releases

    if not (evaluation or rollout):
        raise typer.BadParameter("give --evaluation or --rollout")
    if evaluation:
        _tell(open_failures(by).change(name, Advance(evaluation=open_releases().stored_id(evaluation))))
    if rollout:
        _tell(open_failures(by).change(name, Advance(rollout=rollout)))


@registry.command()
def close(
    name: FailureId,
    owner: Annotated[str | None, Option("--for", metavar="TEAM", help="Its owner, if that is your team.")] = None,
    by: o.By = None,
) -> None:
    """Close a failure as its owner, once its fix has been promoted."""
    from ...api.project.failures import Close, open_failures

    _tell(open_failures(by).change(name, Close(owner=owner)))


@registry.command("wont-fix")
def wont_fix(
    name: FailureId,
    reason: Annotated[str, Option(help="Why, for the record.")],
    period: Annotated[str, Option("--for", help="Such as 30d, and at most 90d.")],
    by: o.By = None,
) -> None:
    """Set a failure aside, for a time. A P0 waits for `approve`."""
    from ...api.project.failures import WontFix, open_failures

    _tell_or_wait(open_failures(by).change(name, WontFix(reason=reason, period=o.seconds(period) or 0)))


@registry.command()
def approve(name: FailureId, by: o.By = None) -> None:
    """Agree to somebody else's proposal to lower a P0 or to set it aside."""
    from ...api.project.failures import Approve, open_failures

    _tell(open_failures(by).change(name, Approve()))


@registry.command()
def duplicate(
    name: FailureId,
    of: Annotated[str, Option(metavar="FAILURE", help="An open one that is at least as severe.")],
    by: o.By = None,
) -> None:
    """Mark a failure as another one."""
    from ...api.project.failures import Duplicate, open_failures

    _tell(open_failures(by).change(name, Duplicate(of=of)))


def _tell_or_wait(failure: "KnownFailure") -> None:
    """Exits as inconclusive where the change was only proposed, so that a script does not take it for done."""
    _tell(failure)
    if failure.proposal:
        raise typer.Exit(INCONCLUSIVE)


def _tell(failure: "KnownFailure") -> None:
    from ...api.feedback.failures import next_step
    from ...api.feedback.waivers import waiver_in_words

    say(verdict(failure.state), f"{failure.id}: {failure.title}")
    if waiver := waiver_in_words(failure):
        say(waiver)
    if step := next_step(failure):
        say(f"Next: {step}")


@app.command()
def drift(
    before: Annotated[str, Argument(help="An evaluation, an exported file, or a period like 2027-03-01..2027-03-07.")],
    after: Annotated[str, Argument(help="What to set against it, in the same forms.")],
    agent: Annotated[str | None, Option(help="In a period, only this agent's evaluations.")] = None,
    alpha: Annotated[float, Option(help="The chance of any false alarm.")] = 0.025,
    as_json: o.AsJson = False,
) -> None:
    """Look for shifts that deserve an investigation. It never fails: exit code 3 asks for one."""
    from ...api.client import own_store
    from ...api.feedback import monitoring
    from ...evaluators.feedback.drift import FEWEST

    found = monitoring.drift(own_store("drift"), before, after, agent, alpha)
    if as_json:
        print_json(found)
    elif found.drifted:
        rows = (
            [s.aspect, s.feature, format_number(s.before, 3), format_number(s.after, 3), format_p_value(s.p_value)]
            for s in found.shifts
            if s.drifted
        )
        out.print(table("aspect", "mean of", "before", "after", "p", rows=rows))
        say("These have shifted. That is a reason to investigate, and no verdict.", style="yellow")
    else:
        sizes = "{:,} and {:,} scenarios or conversations".format(*found.units)
        say(
            f"No drift shows between {sizes}."
            if found.drifted is False
            else f"It takes {FEWEST} on each side, and there are {sizes}."
        )
    raise typer.Exit(0 if found.drifted is False else INCONCLUSIVE)


@app.command()
def burn(
    name: Annotated[str, Argument(metavar="ID", help="A rollout or an evaluation.")],
    objective: Annotated[float, Option(help="The success rate that is promised.")] = 0.99,
    window: Annotated[str, Option(help="The long window. The short one is a twelfth of it.")] = "1h",
    limit: Annotated[float, Option(help="The burn that fails, if both windows reach it.")] = 14.4,
    as_json: o.AsJson = False,
) -> None:
    """Say how fast the error budget is being spent."""
    from ...api.client import own_store
    from ...api.feedback import monitoring
    from ...evaluators.release.figures import figure

    found = monitoring.burn(own_store("burn"), name, objective, o.seconds(window) or 0, limit)
    if as_json:
        print_json(found)
    elif found.burning is None:
        headline("inconclusive", "One of the two windows holds nothing to count.")
    else:
        headline(
            "fail" if found.burning else "no alert",
            f"The budget burns at {figure('', found.long)} times its rate over the long window, and at "
            f"{figure('', found.short)} over the short one. It fails when both reach {format_number(limit)}.",
        )
    raise typer.Exit(INCONCLUSIVE if found.burning is None else int(found.burning))


@app.command()
def readiness(
    contract: Annotated[Path, Argument(help="A workflow contract.")] = Path("contract.yaml"), as_json: o.AsJson = False
) -> None:
    """Say how much the stored evidence shows about a workflow, and the next gap."""
    from ...api.client import own_store
    from ...api.feedback.readiness import assess
    from ...common.inputs.validation import load
    from ...evaluators.feedback.readiness import DIMENSIONS, TOP
    from ...scenarios.formats.workflow_contract import WorkflowContract

    loaded = load(WorkflowContract, contract)
    found = assess(own_store("readiness"), loaded)
    if as_json:
        print_json(found)
    else:
        rows = (
            [
                DIMENSIONS[name].level or "",
                name,
                shown or text("missing", "yellow" if name in found.required else "dim"),
            ]
            for name, shown in found.evidence.items()
            if DIMENSIONS[name].level or name in found.required
        )
        gap = f"Next, for {found.risk}: {found.next_gap}."
        verdict, rest = ("pass", f"That is enough for {found.risk}.") if found.enough else ("inconclusive", gap)
        headline(verdict, f"The evidence shows level {found.level} of {TOP}. {rest}")
        out.print(table("level", "dimension", "evidence", rows=rows))
        say(found.note, style="dim")
    raise typer.Exit(0 if found.enough else INCONCLUSIVE)
