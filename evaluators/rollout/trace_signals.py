"""Reads the built-in signals off a judged trace."""

import math
from collections.abc import Sequence

from ...evidence.events import CallStatus
from ...evidence.handoffs import HANDOFF
from ...evidence.telemetry.span import Span
from ...evidence.verdicts import CallSummary, RunResult
from ...scenarios.formats.rules import Rules
from ...transcripts.tracing.span_kinds import ancestors
from ..run.tool_names import NAMESPACE, is_named_like_a_read

TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
)
COST = ("gen_ai.usage.cost", "llm.cost.total", "operation.cost")
"""OpenTelemetry has no name for it, so these are those of OpenLIT, OpenInference and Pydantic AI."""


def signals_of(result: RunResult, spans: Sequence[Span], rules: Rules) -> dict[str, bool | float]:
    signals: dict[str, bool | float] = {
        "wrote": any(_is_a_write_that_worked(call, rules) for call in result.calls),
        "tool_error": any(not _worked(call) for call in result.calls),
        "handed_off": any(map(_hands_off, result.calls)),
        "steps": float(len(result.calls)),
    }
    tokens = [count for names in TOKENS if (count := _total(spans, names)) is not None]
    if tokens:
        signals["tokens"] = sum(tokens)
    cost = _total(spans, COST)
    if cost is not None:
        signals["cost"] = cost
    return signals


def _worked(call: CallSummary) -> bool:
    return call.status.took_effect or call.status is CallStatus.DUPLICATE_SUPPRESSED


def _hands_off(call: CallSummary) -> bool:
    return bool(HANDOFF.fullmatch(NAMESPACE.sub("", call.tool)))


def _is_a_write_that_worked(call: CallSummary, rules: Rules) -> bool:
    """Where no rules list the writes, it goes by the tool's name. That can hold a stage, and never passes one."""
    if rules.writes:
        return call.tool in rules.writes and _worked(call)
    return _worked(call) and not (is_named_like_a_read(call.tool) or _hands_off(call))


def _total(spans: Sequence[Span], names: Sequence[str]) -> float | None:
    """Sums a figure over the innermost spans that have it, since an agent's span repeats its models' totals."""
    by_id = {span.id: span for span in spans}
    figures = {span.id: figure for span in spans if (figure := _figure(span, names)) is not None}
    outer = {above for inner in figures for above in ancestors(by_id[inner], by_id)}
    return math.fsum(figure for span, figure in figures.items() if span not in outer) if figures else None


def _figure(span: Span, names: Sequence[str]) -> float | None:
    for name in names:
        try:
            figure = float(span.attributes[name])
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
        if 0 <= figure < 1e12:
            return figure
    return None
