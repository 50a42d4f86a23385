"""A load test's result, on the terminal."""

from ...evaluators.release.figures import figure
from ...evaluators.release.load import LoadReport
from ..terminal import detail, headline, next_command, out, say, table, text

BAR = 12


def show_load(report: LoadReport) -> None:
    headline(report.verdict, report.summary, f"({report.id}: {report.mode})")
    slowest = max((result.latency.get("p95", 0) for result in report.stages), default=0) or 1
    by_load = sorted(report.stages, key=lambda result: result.stage.load) if report.knee else report.stages
    rows = (
        [
            f"{r.stage.load:g}",
            f"{r.counts['completed']:,}/{r.counts['offered']:,}",
            text(_bar(r.success_rate or 0), "red" if "correctness" in r.broke else "green")
            + text(figure("_rate", r.success_rate)),
            text(_bar(r.latency.get("p95", 0) / slowest), "red" if "latency" in r.broke else "cyan")
            + text(figure("latency", r.latency.get("p95"))),
            text(
                ", ".join((*r.broke, *r.unknown, *r.unsettled))
                + (" ◀ knee" if r.broke and r.stage.load == report.knee else "")
                or "hold",
                "red" if r.broke else "dim",
            ),
        ]
        for r in by_load
    )
    out.print(table(report.unit, "completed", "success", "p95 latency", "objectives", rows=rows))
    telling = [r for r in by_load if r.stage.load == (report.knee or report.capacity) and r.latency]
    for result in sorted(telling, key=lambda r: not r.broke)[: int(detail.wanted)]:
        say(
            f"\nAt {result.stage.load:g} {report.unit}:",
            ", ".join(f"{count:,} {name}" for name, count in result.counts.items()),
        )
        say(
            "  mean time:",
            ", ".join(f"{phase} {seconds:.3f} s" for phase, seconds in result.phases.items()),
            f"(first token {figure('latency', result.first_token)})",
        )
        if result.note_on_phases:
            say(f"    {result.note_on_phases}")
        for name, (low, high) in result.intervals.items():
            ends = f"from {figure(name, low)}" + ("" if high is None else f" to {figure(name, high)}")
            if getattr(report.objectives, name):
                say(f"  {name}: 95% interval {ends}; the objective is {figure(name, getattr(report.objectives, name))}")
        say("  calls a run:", ", ".join(f"{name} {count:.3g}" for name, count in result.calls_per_run.items()))
        say(
            f"  in the system: {result.in_system:.2f} seen, {result.in_system_by_littles_law:.2f} by "
            f"Little's law; generator lag {1000 * result.generator_lag:.0f} ms"
        )
    for run in [run for result in by_load if result.broke for run in result.examples][:1]:
        next_command(f"seatrial show {run}")


def _bar(share: float) -> str:
    return f"{'█' * round(BAR * share):<{BAR}} "
