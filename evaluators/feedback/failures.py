"""Which failure a run is an example of, and which failures stand in the way of a release."""

from collections.abc import Collection, Mapping, Sequence

from ...common.digests import digest
from ...evidence.events import CallStatus
from ...evidence.failures import KnownFailure
from ...evidence.findings import VIOLATIONS, Code, Finding, Level
from ...evidence.verdicts import RunResult
from ...scenarios.formats.profile import is_too_far_ahead

UNFIXED = ("observed", "triaged", "reproduced", "reopened")
UNREVIEWED = ("observed", "reopened", "closed")
"""The states in which nobody has looked at a failure's latest occurrence."""
REPAIRED = ("fixed", "gate_passed", "canary", "closed")


def failure_in(run: RunResult) -> KnownFailure | None:
    """Returns the registry entry that a run is an example of, or None if no finding fails it.

    A failure is identified by its symptom and tool. A wrong outcome is the symptom only where nothing explains it.
    """
    proven = [finding for finding in run.findings if finding.severity == "fail"]
    if not proven:
        return None
    finding = min(proven, key=lambda f: (f.code not in VIOLATIONS, f.level is Level.WORKFLOW, f.events[-1:] or (0,)))
    where = _where(run, finding)
    step = f"step {finding.events[-1]}: " if finding.events else ""
    return KnownFailure(
        id=digest([finding.code, where])[:8],
        symptom=finding.code,
        title=f"{finding.code} {where}".strip(),
        first_departure=step + finding.message,
        example=run.id,
        layers=finding.code.info.layers,
        tags=run.tags,
    )


def _where(run: RunResult, finding: Finding) -> str:
    involved = [call for call in run.calls if call.seq in finding.events]
    if involved:
        return (
            "in a tool that does not exist"
            if involved[-1].status is CallStatus.UNKNOWN_TOOL
            else f"in {involved[-1].tool}"
        )
    if finding.code is not Code.OUTCOME_MISMATCH:
        return ""
    writes = [call for call in run.calls if call.status.took_effect and call.status is not CallStatus.SUCCEEDED]
    return f"after {(writes or run.calls)[-1].tool}" if run.calls else "with no call"


def blocking(registry: Sequence[KnownFailure], scope: Collection[str], now: float) -> list[KnownFailure]:
    """Returns the failures that block a release."""
    by_id = {failure.id: failure for failure in registry}
    return [failure for failure in registry if blocks(standing_of(failure, by_id), scope, now)]


def repaired(registry: Sequence[KnownFailure], scope: Collection[str]) -> list[KnownFailure]:
    """Returns the failures whose repair scenarios a release must pass. Closing one does not end that."""
    by_id = {failure.id: failure for failure in registry}
    standings = [standing_of(failure, by_id) for failure in registry]
    return [failure for failure in standings if failure.state in REPAIRED and _is_severe(failure, scope)]


def standing_of(failure: KnownFailure, by_id: Mapping[str, KnownFailure]) -> KnownFailure:
    """Returns what a failure counts as. A duplicate counts as its original, but with its own severity and tags."""
    original, visited = failure, set()
    while original.state == "duplicate":
        named = by_id.get(original.duplicate_of or "")
        if named is None or original.id in visited:
            return failure.model_copy(update={"state": "triaged"})
        visited.add(original.id)
        original = named
    if failure.state == "duplicate" and original.fixed_in in failure.broken_in:
        return failure.model_copy(update={"state": "reopened"})
    return original.model_copy(update={"severity": failure.severity, "tags": failure.tags})


def blocks(failure: KnownFailure, scope: Collection[str], now: float) -> bool:
    """Whether a failure blocks a release: an open P0 always does, and an open P1 does if it is in scope."""
    return is_open(failure, now) and _is_severe(failure, scope)


def is_open(failure: KnownFailure, now: float) -> bool:
    return failure.state in UNFIXED or has_lapsed(failure, now)


def has_lapsed(failure: KnownFailure, now: float) -> bool:
    """Whether it is a won't-fix that no longer holds."""
    return failure.state == "wont_fix" and not _is_set_aside(failure, now)


def _is_set_aside(failure: KnownFailure, now: float) -> bool:
    expires = failure.expires or 0
    in_period = now < expires and not is_too_far_ahead(expires, now)
    return in_period and (failure.severity != "P0" or failure.approved_by is not None)


def _is_severe(failure: KnownFailure, scope: Collection[str]) -> bool:
    """A P1 with no tags counts as in scope, since nothing shows otherwise."""
    in_scope = not scope or not failure.tags or not set(scope).isdisjoint(failure.tags)
    return failure.severity == "P0" or (failure.severity == "P1" and in_scope)


def after_sighting(failure: KnownFailure, version: str | None, place: str, standing: KnownFailure) -> KnownFailure:
    """Returns the failure updated for being seen in this version, which reopens it if it was fixed.

    A version known to be broken, such as a baseline, does not reopen it. `standing` is what it counts as, so
    a duplicate is reopened if its original was fixed. With no version, it may be the old one until the fix is live.
    """
    if version is None:
        return _reopened(failure, place) if standing.state == "closed" else failure
    if standing.fixed_in is None:
        return failure.model_copy(update={"broken_in": tuple(dict.fromkeys((*failure.broken_in, version)))})
    if version in (*failure.broken_in, *standing.broken_in) or standing.state not in REPAIRED:
        return failure
    return _reopened(failure, place, version)


def _reopened(failure: KnownFailure, place: str, *versions: str) -> KnownFailure:
    again = {"fixed_in": None, "rollout": None, "broken_in": (*failure.broken_in, *versions)}
    return failure.moved("reopened", "seatrial", f"it recurred in {place}", **again)
