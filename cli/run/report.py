"""An evaluation, a run and a sweep, on the terminal."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from rich.text import Text

from ...api.reports.summary import EvaluationSummary, codes_of
from ...api.reports.timeline import Timeline, TimelineStep
from ...api.results.standings import RunStanding
from ...api.results.sweep import Cell, Grid, tone_of
from ...common.formatting import format_number, plural
from ...evaluators.release.figures import figure, interval
from ...evidence.findings import Code, Finding
from ...evidence.verdicts import Mode, RunResult, Verdict
from ..terminal import STYLES, detail, hanging, headline, next_command, out, say, table, text, verdict

STEPS_BEFORE = 3
RESULTS = {
    RunStanding.FAIL: "failed",
    RunStanding.ERROR: "ended in an error",
    RunStanding.INDETERMINATE: "could not be decided",
    RunStanding.PASS: "passed",
    RunStanding.CUT_SHORT: "{was} cut short",
    RunStanding.NOT_MADE: "{was} not made",
    RunStanding.AWAITING_APPROVAL: "{is} awaiting approval",
    RunStanding.UNDER_WAY: "{is} under way",
    RunStanding.TO_RESUME: "{is} to be resumed",
    RunStanding.TO_COME: "{is} still to come",
}
SINGULAR, PLURAL = {"was": "was", "is": "is"}, {"was": "were", "is": "are"}


def show_evaluation(summary: EvaluationSummary) -> None:
    headline(summary.verdict, _counted(summary), f"({summary.id}: {', '.join(summary.facts)})")
    shown = _show_cause(summary.worst) if summary.worst else []
    for grid in summary.grids:
        _show_grid(grid)
    if len(summary.troubles) > 1:
        _show_troubles(summary)
    _show_warnings(summary, shown)
    _show_figures(summary)
    if summary.worst:
        next_command(f"seatrial show {summary.worst.result.id}")


def _counted(summary: EvaluationSummary) -> str:
    # A service of the previous release sends only the verdicts.
    counts = summary.standings or {RunStanding(name): count for name, count in summary.counts.items()}
    total, seen = sum(counts.values()), []
    for standing, result in RESULTS.items():
        if count := counts.get(standing):
            seen.append((count, result.format_map(SINGULAR if count == 1 else PLURAL)))
    if len(seen) < 2:
        return f"{'All ' * (total > 1)}{plural(total, 'run')} {seen[0][1]}." if seen else "There are no runs."
    parts = [f"{count:,} {result}" for count, result in seen]
    return f"Of {total:,} runs, {', '.join(parts[:-1])} and {parts[-1]}."


def _show_cause(timeline: Timeline) -> list[Finding]:
    """Prints the request, the steps that led to what went wrong, and later findings. Returns the findings shown."""
    run, moments = timeline.result, list(timeline.moments(50))
    say(text(f"\n{run.scenario}", "bold"), text(f"(run {run.id})", "dim"))
    at = next((i for i, moment in enumerate(moments) if moment.seq == timeline.first_wrong), len(moments))
    kept = [
        moment
        for i, moment in enumerate(moments)
        if i == 0 or at - STEPS_BEFORE < i <= at + 1 or (i > len(moments) - 3 and moment.who == "agent")
    ]
    for earlier, moment in zip([None, *kept], kept, strict=False):
        if earlier and (left_out := moments.index(moment) - moments.index(earlier) - 1):
            say(f"  {'':8}({plural(left_out, 'more step')})", style="dim")
        _show_step(text(f"  {moment.who:8}", "dim"), moment)
    others = _show_other_findings(run, kept, 3)
    if timeline.logs or timeline.tracebacks:
        say(f"What it printed, and any traceback: seatrial show {run.id} --logs", style="dim")
    say()
    return [*(finding for moment in kept for finding in moment.findings), *others]


def _show_warnings(summary: EvaluationSummary, shown: Sequence[Finding]) -> None:
    """Prints a line for each kind of warning, unless the only run that drew it has just been shown with it."""
    for kind in summary.warnings:
        if kind.runs > 1 or kind.finding not in shown:
            where = f"run {kind.run}" if kind.runs == 1 else f"{kind.runs:,} runs, such as {kind.run}"
            say(finding_line(kind.finding), text(f"({where})", "dim"))


def _show_troubles(summary: EvaluationSummary) -> None:
    rows = (
        [verdict(each.standing.words), each.runs, each.example.id, codes_of(each.example), each.example.scenario]
        for each in summary.troubles
    )
    out.print(table("", "runs", "such as", "findings", "scenario", rows=rows))
    say(f"and {summary.more_troubles} more kinds; --json lists every run\n" if summary.more_troubles else "")
    _explain_undecided(each.example for each in summary.troubles[1:])


def _explain_undecided(runs: Iterable[RunResult]) -> None:
    """Says why each kind of indeterminate run is so, since its code alone does not tell how to settle it."""
    reasons: dict[Code, tuple[str, Finding]] = {}
    for run in (run for run in runs if run.verdict is Verdict.INDETERMINATE):
        for finding in run.failures:
            reasons.setdefault(finding.code, (run.id, finding))
    for run_id, finding in reasons.values():
        say(text(run_id, "dim"), finding_line(finding), "\n")


def _show_figures(summary: EvaluationSummary) -> None:
    rate = summary.metrics["success_rate"]
    if detail.wanted:
        rows = ([name, figure(name, m.value), text(interval(name, m), "dim")] for name, m in summary.metrics.items())
        out.print(table("", "", "", rows=rows))
    elif Mode.SCRIPTED not in summary.facts and not summary.swept and rate.units > 1:
        low, high = (figure("success_rate", end) for end in (rate.low, rate.high))
        say(f"On requests like these, the success rate lies between {low} and {high}, with 95% confidence.")
    for note in (*summary.notes, *summary.outdated_gates):
        say(f"note: {note}", style="yellow")
    if (spent := summary.spent).model_calls:
        priced = f", cost {format_number(spent.cost, 4)}" if summary.priced else ""
        say(f"spent {spent.model_calls:,} model calls, {spent.tokens:,} tokens{priced}", style="dim")
    if summary.reservations:
        say(summary.reservations, style="dim")


def show_run(timeline: Timeline) -> None:
    run, moments = timeline.result, list(timeline.moments(400, every=True))
    headline(timeline.standing.words, run.scenario, f"(run {run.id}, trial {run.trial})")
    for moment in moments:
        wrong = moment.seq == timeline.first_wrong
        _show_step(text(f"{'▶' * wrong:1}{moment.seq:>3} {moment.who:8}", "bold red" if wrong else "dim"), moment)
    _show_other_findings(run, moments, None)
    for note in timeline.notes:
        say(f"note: {note}", style="yellow")
    if detail.wanted:
        for claim in timeline.claims:
            say(f'The claim at step {claim.seq} is {claim.support}: "{claim.sentence}"', style="dim")
        controls = {name: found for name, found in run.controls.items() if found is not Verdict.NOT_EXERCISED}
        judged: dict[Any, Verdict] = {**run.levels, **controls}
        out.print(table("level or control", "verdict", rows=([name, verdict(v)] for name, v in judged.items())))
    if timeline.logs:
        say(f"What it printed, and any traceback: seatrial show {run.id} --logs", style="dim")
    if timeline.failure:
        next_command(f"seatrial failures show {timeline.failure}", "Its failure")
    if moments:
        next_command(f"seatrial show {run.id} --step {timeline.first_wrong or 'N'}", "One step in full")


def _show_step(label: Text, moment: TimelineStep) -> None:
    lines = [text(moment.said, "cyan" if moment.who == "call" else "")] if moment.said else []
    lines += [text(line, "yellow" if line.startswith("fault:") else "dim") for line in moment.happened]
    hanging(label, Text("\n").join([*lines, *map(finding_line, moment.findings)]))


def _show_other_findings(run: RunResult, shown: Sequence[TimelineStep], most: int | None) -> list[Finding]:
    pinned = {finding for moment in shown for finding in moment.findings}
    others = list(islice((each for each in run.findings if each not in pinned), most))
    for finding in others:
        say(" ", finding_line(finding))
    return others


def finding_line(finding: Finding) -> Text:
    return text(
        f"{'!' if finding.severity == 'warn' else '✗'} {finding.code}: {finding.message}",
        STYLES.get(finding.severity, "yellow"),
    )


def _show_grid(grid: Grid) -> None:
    """Without `--verbose`, it leaves out the faults that the agent came through at every call."""
    if grid.why_not_swept:
        say(f"{grid.scenario} was not swept, since {grid.why_not_swept}.", style="yellow")
        return
    tried = f"The sweep of {grid.scenario} tried {plural(grid.cases, 'fault')}."
    if detail.wanted:
        shown = list(grid.rows)
        say(tried)
    else:
        shown = [row for row in grid.rows if any(cell and cell.tone != "pass" for cell in row[2])]
        say(tried, "These gave trouble at some call:" if shown else "The agent came through them all.")
    if shown:
        _draw_grid(grid, shown)


def _draw_grid(grid: Grid, shown: Sequence[tuple[str, str, Sequence[Cell | None]]]) -> None:
    rows, marks, last_phase = [], set[str](), None
    for phase, effect, cells in shown:
        heading = "" if phase == last_phase else phase
        rows.append([text(heading, "dim"), effect, *(_mark(cell.mark) if cell else "" for cell in cells)])
        marks.update(cell.mark for cell in cells if cell)
        last_phase = phase
    drawn = table("phase", "fault", *grid.calls, rows=rows)
    for column in drawn.columns[2:]:
        column.justify = "center"
    out.print(drawn)
    legend = (_mark(mark) + text(f" = {meaning}", "dim") for mark, meaning in grid.legend.items() if mark in marks)
    say(Text(", ").join(legend), "\n")


def _mark(mark: str) -> Text:
    return text(mark, "bold white on red" if tone_of(mark) == "fail" else STYLES[tone_of(mark)])
