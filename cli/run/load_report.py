"""A load test's result, on the terminal."""

from rich.text import Text

from ...common.formatting import format_number
from ...evaluators.release.figures import figure
from ...evaluators.release.load import LoadReport, StageResult
from ..terminal import detail, headline, next_command, out, say, table, text

BAR = 12


def show_load(report: LoadReport) -> None:
    headline(report.verdict, report.summary, f"({report.id}: {report.mode})")
    stages = list(report.stages)
    if report.knee:
        stages.sort(key=lambda result: result.stage.load)
    slowest = max((result.latency.get("p95", 0) for result in stages), default=0) or 1
    rows = [_row(report, result, slowest) for result in stages]
    out.print(table(report.unit, "completed", "success", "p95 latency", "objectives", rows=rows))
    if detail.wanted:
        at_the_limit = [each for each in stages if each.stage.load == (report.knee or report.capacity) and each.latency]
        if at_the_limit:
            _show_stage(report, min(at_the_limit, key=lambda result: not result.broke))
    for result in stages:
        if result.broke and result.examples:
            next_command(f"seatrial show {result.examples[0]}")
            break


def _row(report: LoadReport, result: StageResult, slowest: float) -> list[str | Text]:
    success_bar = text(_bar(result.success_rate or 0), "red" if "correctness" in result.broke else "green")
    latency_bar = text(_bar(result.latency.get("p95", 0) / slowest), "red" if "latency" in result.broke else "cyan")
    objectives = ", ".join((*result.broke, *result.unknown, *result.unsettled))
    if result.broke and result.stage.load == report.knee:
        objectives += " ◀ knee"
    return [
        format_number(result.stage.load),
        f"{result.counts['completed']:,}/{result.counts['offered']:,}",
        success_bar + text(figure("_rate", result.success_rate)),
        latency_bar + text(figure("latency", result.latency.get("p95"))),
        text(objectives or "hold", "red" if result.broke else "dim"),
    ]


def _show_stage(report: LoadReport, result: StageResult) -> None:
    counts = ", ".join(f"{count:,} {name}" for name, count in result.counts.items())
    say(f"\nAt {format_number(result.stage.load)} {report.unit}:", counts)
    phases = ", ".join(f"{phase} {seconds:.3f} s" for phase, seconds in result.phases.items())
    say("  mean time:", phases, f"(first token {figure('latency', result.first_token)})")
    if result.note_on_phases:
        say(f"    {result.note_on_phases}")
    for name, (low, high) in result.intervals.items():
        objective = getattr(report.objectives, name)
        if not objective:
            continue
        ends = f"from {figure(name, low)}"
        if high is not None:
            ends += f" to {figure(name, high)}"
        say(f"  {name}: 95% interval {ends}; the objective is {figure(name, objective)}")
    say(
        "  calls a run:", ", ".join(f"{name} {format_number(count, 3)}" for name, count in result.calls_per_run.items())
    )
    say(
        f"  in the system: {result.in_system:.2f} seen, {result.in_system_by_littles_law:.2f} by "
        f"Little's law; generator lag {1000 * result.generator_lag:.0f} ms"
    )


def _bar(share: float) -> str:
    return f"{'█' * round(BAR * share):<{BAR}} "
