"""Comparisons, scorecards and calibrations, on the terminal."""

from collections.abc import Sequence

from ...common.formatting import format_number, format_p_value, plural
from ...evaluators.release.calibration import Calibration
from ...evaluators.release.comparison import Comparison
from ...evaluators.release.figures import figure, interval
from ...evaluators.release.metrics import Metric
from ...evaluators.release.scorecard import Check, Scorecard
from ...evaluators.release.suite.scenarios import ComparedScenario
from ...evidence.verdicts import Decision
from ..terminal import detail, hanging, headline, next_command, out, say, table, text, verdict

FLAKY_SHOWN = 5


def show_comparison(paired: Comparison) -> None:
    headline(paired.verdict, f"{paired.meaning[0].upper()}{paired.meaning[1:]}.")
    say(f"Of {plural(paired.pairs, 'scenario')}, {paired.gains:,} got better and {paired.losses:,} got worse.")
    if paired.delta is not None:
        ends = f"{format_number(100 * (1 - paired.alpha))}% interval {paired.low:+.1%} to {paired.high:+.1%}"
        say(f"The pass rate changed by {paired.delta:+.1%} ({ends}).")
    if paired.lost and paired.about == "requests":
        say(f"Worse: {', '.join(paired.lost)}")
    _show_scenarios(paired.broken, paired.flaky)
    for warning in paired.warnings:
        say(f"warning: {warning}", style="yellow")
    if not detail.wanted:
        return
    rows = [
        [f"slice {tag}", f"{part.delta:+.1%}", plural(part.pairs, "scenario")] for tag, part in paired.slices.items()
    ]
    for name, part in (("latency (s)", paired.latency), ("cost", paired.cost)):
        if part and part.delta:
            known = [format_number(end, 3, sign=True) for end in (part.low, part.high) if end is not None]
            rows.append([name, format_number(part.delta, 3, sign=True), " to ".join(known) if len(known) == 2 else ""])
    say(f"The method is {paired.method}, at the {paired.level} level. McNemar's p is {format_p_value(paired.p_value)}.")
    if rows:
        out.print(table("", "", "", rows=rows))


def show_scorecard(card: Scorecard) -> None:
    checks = [check for check in card.gates if check.waived != "on_missing is skip"]
    blocking = [check for check in checks if check.blocks]
    counted = f"{len(blocking)} of {len(checks)} checks block it." if blocking else "No check blocks it."
    about = f"({card.evaluation}: {card.agent}, {card.mode})"
    say(text("Release decision:", "bold"), verdict(card.decision) + text("."), counted, text(about, "dim"))
    for check in checks:
        if detail.wanted or check.decision is not Decision.PASS:
            _show_check(check)
    _show_scenarios(card.broken, card.flaky)
    if card.unexplained_failures:
        say(f"Passed in the baseline, and fail now: {', '.join(card.unexplained_failures)}", style="yellow")
    _show_caveats(card, in_full=detail.wanted or not blocking)
    for check in blocking:
        if check.runs:
            next_command(f"seatrial show {check.runs[0]}")
            break


def _show_check(check: Check) -> None:
    needs = f" (needs: {check.needs})" if check.needs else ""
    hanging(text("  ") + verdict(check.decision) + text(" "), text(f"{check.name}{needs}: {check.told}"))


def _show_caveats(card: Scorecard, *, in_full: bool) -> None:
    say(card.question, style="dim")
    for line in card.exceptions:
        say(line, style="yellow")
    if card.uploaded_by:
        say(f"{card.provenance}.", style="dim")
    if in_full:
        say("This does not show:" + "".join(f"\n  {line}" for line in card.does_not_show), style="dim")


def _show_scenarios(broken: Sequence[ComparedScenario], flaky: Sequence[ComparedScenario]) -> None:
    if broken:
        say("\n  ".join(["Broken:", *map(str, broken)]), style="red")
    shown = flaky if detail.wanted else flaky[:FLAKY_SHOWN]
    if shown:
        say("\n  ".join(["Flaky, which blocks nothing:", *map(str, shown)]), style="dim")
    if len(flaky) > len(shown):
        say(f"  and {len(flaky) - len(shown):,} more, which --verbose lists", style="dim")


def show_calibration(result: Calibration) -> None:
    headline(
        result.decision,
        "; ".join(result.reasons) or "The judge agrees well enough with the labels.",
        f"({result.judge})",
    )
    rates = [(name, value) for name, value in result if isinstance(value, Metric) and value.value is not None]
    rows = [[name, figure("_rate", metric.value), text(interval("_rate", metric), "dim")] for name, metric in rates]
    out.print(
        table(
            "",
            "",
            "",
            rows=[*rows, ["kappa", "undefined" if result.kappa is None else f"{result.kappa:.3f}", ""]],
        )
    )
    say(f"{result.cases - result.errors} cases scored, {result.errors} errored")
    if not result.held_out:
        say("note: no example is marked as held out, so the judge may have been tuned on these", style="yellow")
