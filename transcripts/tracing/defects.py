"""Checks a run's exported spans against its stored record, which is taken as the truth."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...common.values import leaves
from ...evidence.secrets.redaction import Protected, environment_secrets
from ...evidence.telemetry.genai import ProjectedSpan
from ...evidence.telemetry.span import Span

DEFECTS = ("missing", "duplicate", "orphaned", "misparented", "skewed", "leaked", "disagrees")
SKEW = 0.005


def defects(
    expected: Sequence[ProjectedSpan], began: float, found: Sequence[Span], protected: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Each defect, with the name of its span."""
    wanted, copies = {span.id: span for span in expected}, Counter(span.id for span in found)
    secrets = Protected(protected | environment_secrets())
    yield from (("missing", span.name) for span in expected if span.id not in copies)
    for span in {span.id: span for span in found}.values():
        record, texts = wanted.get(span.id), (str(value) for _, value in leaves([span.attributes, span.error]))
        checks = {
            "duplicate": copies[span.id] > 1,
            "orphaned": span.parent and span.parent not in copies,
            "misparented": record and (span.parent or None) != record.parent,
            "skewed": record and max(abs(span.start - began - record.start), abs(span.end - began - record.end)) > SKEW,
            "leaked": any(any(secrets.exposures(text)) for text in texts),
            "disagrees": not record
            or any(str(span.attributes.get(key)) != str(value) for key, value in record.attributes.items()),
        }
        yield from ((defect, span.name) for defect, holds in checks.items() if holds)
