"""Check the spans that a tracing back end holds against an evaluation's record."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...activities.plan import load_case
from ...activities.run.telemetry import spans_of
from ...common.errors import SHAPE_ERRORS, BadInput
from ...common.models import Frozen
from ...evidence.store.evaluations import result_of
from ...evidence.telemetry.genai import trace_id
from ...evidence.telemetry.span import Span
from ...evidence.verdicts import Decision
from ...transcripts.files import values_in
from ...transcripts.tracing.defects import DEFECTS, defects
from ...transcripts.tracing.spans import spans_in
from ...transcripts.transcript import Unreadable
from ..run.evaluation import Evaluation

LISTED = 10


class TraceCheck(Frozen):
    """The result of checking exported spans against the record, with the rate of each defect."""

    verdict: Decision
    runs: int
    sampled_out: int
    spans: int
    rates: dict[str, float | None]
    examples: tuple[str, ...]


def check_traces(evaluation: Evaluation, paths: Sequence[Path]) -> TraceCheck:
    store, found = evaluation.store, _by_trace(paths)
    counts, examples = Counter[str](), list[str]()
    for row in store.runs(evaluation.id):
        run = result_of(row)
        counts[run.traced or "untraced"] += 1
        if run.traced in ("failure", "sampled"):
            expected = spans_of(store, evaluation.plan, run)
            protected = dict(load_case(store, row.document).setting.protected) if row.document else {}
            counts["spans"] += len(expected)
            for defect, span in defects(expected, run.began or 0, found[trace_id(run)], protected):
                counts[defect] += 1
                examples += [f"{run.id}: {span}: {defect}"] if len(examples) < LISTED else []
    return TraceCheck(
        verdict=Decision.FAIL if examples else Decision.PASS if counts["spans"] else Decision.INCONCLUSIVE,
        runs=counts["failure"] + counts["sampled"],
        sampled_out=counts["sampled_out"],
        spans=counts["spans"],
        rates={defect: counts[defect] / counts["spans"] if counts["spans"] else None for defect in DEFECTS},
        examples=tuple(examples),
    )


def _by_trace(paths: Sequence[Path]) -> defaultdict[str, list[Span]]:
    found = defaultdict(list)
    for value in (value for path in paths for value in values_in(path)):
        if isinstance(value, Unreadable):
            raise BadInput(f"{value.place}: {value.problem}")
        try:
            for span in spans_in(value[1]):
                found[span.trace.rjust(32, "0")].append(span)
        except SHAPE_ERRORS as error:
            raise BadInput(f"{value[0]}: {Unreadable.because('', error).problem}") from None
    return found
