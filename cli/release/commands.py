"""From evidence to a release decision."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ...common.formatting import format_number
from .. import options as o
from ..terminal import err, exit_code, print_json, say, users_prints_aside

app = typer.Typer()

AlphaOption = Annotated[float, Option(help="The chance of a wrong conclusion.")]


@app.command()
def audit(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Transcripts, logs or traces: files or folders.")],
    rules: Annotated[Path | None, Option(metavar="FILE", help="Audit rules; `airline` is bundled.")] = None,
    name: o.NewId = None,
    agent: Annotated[str | None, Option(help="The name of the agent that made them.")] = None,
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
    """Judge recorded transcripts, and store them as an evaluation."""
    import asyncio

    from ...api.home import open_store
    from ...api.run import audit
    from ...api.run.evaluation import Evaluation
    from ...scenarios.formats.config import load_config
    from ...scenarios.loader import load_rules
    from ..run.outputs import Outputs, report

    config, store, outputs = (
        load_config(Path.cwd()),
        open_store(),
        Outputs(junit, html, profile, baseline),
    )
    options = config.defaults.overridden(
        {"agent": agent, "judge_model": judge_model, "reader": reader, "max_tokens": max_tokens, "max_cost": max_cost}
    )
    outputs.check()
    with users_prints_aside(), err.status("Reading") as spinner:
        work = audit.audit(
            store,
            paths,
            load_rules(rules),
            options,
            config,
            name,
            lambda n: spinner.update(f"{n:,} judged"),
        )
        name = asyncio.run(work)
    raise typer.Exit(report(Evaluation(store, name), outputs, as_json))


@app.command()
def compare(
    baseline: Annotated[str, Argument(help="An evaluation's id, or an exported file.")],
    candidate: Annotated[str, Argument(help="The evaluation to set against it, or its file.")],
    margin: Annotated[float, Option(help="How much worse still counts as no worse.")] = 0.05,
    alpha: AlphaOption = 0.05,
    level: Annotated[
        str | None, Option(help="One of the five levels, to compare it alone. By default run, the whole verdict.")
    ] = None,
    about: Annotated[
        Literal["requests", "suite"], Option(help="Ask about requests like these scenarios, or about this very suite.")
    ] = "requests",
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Compare two evaluations, paired by scenario."""
    from ... import public
    from .report import show_comparison

    paired = public.compare(baseline, candidate, margin=margin, alpha=alpha, level=level, about=about)
    print_json(paired) if as_json else show_comparison(paired)
    raise typer.Exit(exit_code(paired.verdict))


@app.command()
def gate(
    name: o.Id,
    profile: Annotated[Path | None, Option(metavar="FILE", help="The evidence that a release needs.")] = None,
    baseline: o.Baseline = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write the scorecard for a pull request.")] = None,
    junit: o.Junit = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Decide a release: pass, fail, or not enough evidence."""
    from ... import public
    from ...api.reports.junit import gates_as_cases
    from ...api.reports.junit import junit as as_junit
    from ...api.reports.markdown import markdown as as_markdown
    from ...common.inputs.writing import write_text
    from .report import show_scorecard

    card = public.gate(name, profile, baseline=baseline)
    if markdown:
        write_text(markdown, as_markdown(card))
    if junit:
        write_text(junit, as_junit({"gate": lambda: gates_as_cases(card)}))
    if html:
        from ..run.outputs import write_pages

        write_pages(card.evaluation, html)
    print_json(card) if as_json else show_scorecard(card)
    raise typer.Exit(exit_code(card.decision))


@app.command()
def export(
    name: o.Id,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="By default, stdout.")] = None,
    csv: Annotated[bool, Option("--csv", help="Write a flat table, with a row for each run.")] = False,
) -> None:
    """Write an evaluation as one file, to carry it to another machine or to open it in a spreadsheet."""
    import sys

    from ...api.project.evaluations import open_evaluations
    from ...api.project.releases import open_releases
    from ...common.inputs.writing import write_text

    evaluations = open_evaluations(name)
    lines = evaluations.file(
        open_releases().stored_id(name) if Path(name).is_file() else name, "csv" if csv else "export"
    )
    write_text(output, lines) if output else sys.stdout.writelines(lines)


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="What `export` wrote.")],
    name: Annotated[str | None, Option("--id", help="Store it under another id.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Store an exported evaluation here, or on the service."""
    from ...api.project.evaluations import open_evaluations

    stored = open_evaluations().add(file, name)
    told = f"Imported {stored.id}: {stored.total:,} runs."
    print_json({"id": stored.id, "counts": stored.counts}) if as_json else say(told)


@app.command()
def plan(
    bound: Annotated[float | None, Option(help="Show that a failure rate is under this.")] = None,
    margin: Annotated[float | None, Option(help="Show that a candidate is no worse by this.")] = None,
    power: Annotated[float, Option(help="The chance of showing it, if it is so.")] = 0.8,
    flips: Annotated[float, Option(help="The share of scenarios on which equal agents differ.")] = 0.1,
    alpha: AlphaOption = 0.05,
    as_json: o.AsJson = False,
) -> None:
    """Say how many runs a claim needs."""
    from ...common.errors import BadInput
    from ...evaluators.release.statistics import fewest, power_of_pairs, runs_for_bound

    if (bound is None) == (margin is None) or not all(
        0 < x < 1 for x in (bound or margin or 0, power, alpha, flips or 0.5)
    ):
        raise BadInput("give --bound or --margin; every figure lies between 0 and 1")
    if bound:
        runs: int | None = runs_for_bound(bound, alpha)
        shown = f"under {format_number(bound)}, at alpha {format_number(alpha)}"
        answer = f"{runs:,} independent runs with no failure put the failure rate {shown}."
    else:
        runs = fewest(lambda n: power_of_pairs(n, margin or 0, flips, alpha) >= power)
        count = f"{runs:,}" if runs else "Over ten million"
        within = format_number(margin or 0)
        answer = f"{count} paired scenarios show an equal candidate within {within}, {power:.0%} of the time."
    print_json({"runs": runs, "alpha": alpha}) if as_json else say(answer)


@app.command()
def calibrate(
    labels: Annotated[Path, Argument(help="CSV or JSON Lines with a text and a label for each example.")],
    judge_model: o.JudgeModel = None,
    rubric: Annotated[str | None, Option(help="The rubric, word for word; or `consent`.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure a model judge against labels. Until it passes on held-out ones, it only advises."""
    import asyncio

    from ...api.home import open_store
    from ...api.release.calibration import calibrate
    from ...evaluators.reading.rubric import CONSENT
    from .report import show_calibration

    result = asyncio.run(calibrate(open_store(), labels, judge_model, CONSENT if rubric == "consent" else rubric))
    print_json(result) if as_json else show_calibration(result)
    raise typer.Exit(exit_code(result.decision))
