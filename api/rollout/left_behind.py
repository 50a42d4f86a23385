"""The work and the effects of a candidate that a rollback cannot undo."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ...activities.rollout.stored import StoredRollout
from ...common.digests import digest
from ...common.errors import Conflict
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evidence.store.rollout import outcomes

LINES_A_PAGE = 200
MOST_KINDS = 8
IN_FLIGHT = "in flight"


class LeftBehind(Frozen):
    """Work or an effect of the candidate's that a rollback cannot undo, with who must deal with it and by when."""

    outcome: str
    what: str
    action: str
    owner: str
    deadline: str
    settled_by: str | None = None
    kind: str = ""
    """`what` without its detail."""
    overdue: bool = False


class Selection(Frozen):
    """Outcomes that can be settled at once."""

    key: str
    """It changes when one of them reports anything new, or when another joins them."""
    kind: str | None
    """What each of them left. It is None for the selection of all."""
    outcomes: int


def is_live_after_a_violation(rollout: StoredRollout) -> bool:
    return rollout.state.ending == "promoted" and rollout.state.late_violation


def unsettled(rollout: StoredRollout, owner: str) -> list[LeftBehind]:
    return list(_lines(rollout, owner, _unsettled_rows(rollout)))


def has_unsettled(rollout: StoredRollout) -> bool:
    return any(True for _ in _unsettled_rows(rollout, limit=1))


def dealt_with(rollout: StoredRollout, owner: str) -> list[LeftBehind]:
    if not (_is_stopped(rollout) or is_live_after_a_violation(rollout)):
        return []
    rows = outcomes.settled(rollout.store, rollout.id, rollout.policy.candidate, LINES_A_PAGE)
    return list(_lines(rollout, owner, rows))


def by_outcome(left: Iterable[LeftBehind]) -> dict[str, list[LeftBehind]]:
    """Groups what each outcome left, under a name that changes when the outcome reports anything new."""
    return {_key(group): group for group in _of_each_outcome(left)}


def in_pages(left: Iterable[LeftBehind]) -> list[list[LeftBehind]]:
    """An outcome is settled as a whole, so no page ends in the middle of one."""
    pages: list[list[LeftBehind]] = [[]]
    for group in _of_each_outcome(left):
        if len(pages[-1]) >= LINES_A_PAGE:
            pages.append([])
        pages[-1].extend(group)
    return pages


def selections(left: Sequence[LeftBehind]) -> list[Selection]:
    """Returns the selection of all the outcomes, and one for each of the commonest kinds."""
    found = []
    for kind, lines in _by_kind(left).items():
        count = len({each.outcome for each in lines})
        if count > 1:
            found.append(Selection(key=_key(lines), kind=kind, outcomes=count))
    return found


def ticked_outcomes(rollout: StoredRollout, keys: Sequence[str]) -> list[str]:
    """Returns the outcomes that these keys of outcomes and of selections stand for, if they are still as they were."""
    left = unsettled(rollout, owner="")
    known = by_outcome(left) | {_key(lines): lines for lines in _by_kind(left).values()}
    if not known.keys() >= set(keys):
        raise Conflict("Nothing was done, since some of those have been settled already, or more has been reported.")
    return list(dict.fromkeys(each.outcome for key in keys for each in known[key]))


def _by_kind(left: Sequence[LeftBehind]) -> dict[str | None, list[LeftBehind]]:
    """An outcome's kind names all that it left, so that a tick for one kind of effect settles no other."""
    kinds: dict[str, list[LeftBehind]] = defaultdict(list)
    for group in _of_each_outcome(left):
        kinds[" and ".join(sorted({each.kind for each in group}))].extend(group)
    chosen: dict[str | None, list[LeftBehind]] = {None: list(left)}
    if len(kinds) > 1:
        for kind in sorted(kinds, key=lambda kind: -len(kinds[kind]))[:MOST_KINDS]:
            chosen[kind] = kinds[kind]
    return chosen


def _of_each_outcome(left: Iterable[LeftBehind]) -> Iterator[list[LeftBehind]]:
    return (list(group) for _, group in groupby(left, key=lambda each: each.outcome))


def _key(lines: Iterable[LeftBehind]) -> str:
    return digest([[each.outcome, each.what] for each in lines])[:16]


def _is_stopped(rollout: StoredRollout) -> bool:
    return rollout.state.ending in ("rolled_back", "halted")


def _stopped_at(rollout: StoredRollout) -> float:
    return rollout.state.ended or rollout.state.began


def _in_flight_since(rollout: StoredRollout) -> float:
    """Where labels are a sample, an older conversation without one was never drawn."""
    policy = rollout.policy
    return _stopped_at(rollout) - policy.label_deadline if policy.labels == "sampled" else 0


def _unsettled_rows(rollout: StoredRollout, limit: int | None = None) -> Iterator[outcomes.StoredOutcome]:
    """A candidate that has been replaced under this id still leaves the writes whose fate is unknown."""
    store, candidate, stopped = rollout.store, rollout.policy.candidate, _is_stopped(rollout)
    for earlier in rollout.state.replaced:
        if earlier != candidate or not stopped:
            rows = outcomes.unsettled(store, rollout.id, earlier)
            yield from (row for row in rows if "commit_unknown" in (row.effects or ""))
    if stopped:
        since = _in_flight_since(rollout)
        yield from outcomes.unsettled(store, rollout.id, candidate, in_flight_since=since, limit=limit)
    elif is_live_after_a_violation(rollout):
        was_listed = candidate in rollout.state.replaced
        rows = outcomes.unsettled_of_violations(store, rollout.id, candidate)
        yield from (row for row in rows if not (was_listed and "commit_unknown" in row.effects))


def _lines(rollout: StoredRollout, owner: str, rows: Iterable[outcomes.StoredOutcome]) -> Iterator[LeftBehind]:
    now, in_flight_since = time.time(), _in_flight_since(rollout)
    for row in rows:
        known_at = row.received if is_live_after_a_violation(rollout) else _stopped_at(rollout)
        deadline = known_at + rollout.policy.settle_within
        duty = {
            "outcome": row.id,
            "owner": owner,
            "deadline": timestamp(deadline),
            "settled_by": row.settled_by,
            "overdue": now > deadline and row.settled_by is None,
        }
        if row.success is None and not row.run and row.started >= in_flight_since:
            yield LeftBehind(what=IN_FLIGHT, kind=IN_FLIGHT, action="drain or cancel", **duty)
        for effect in json.loads(row.effects or "[]"):
            kind = f"{effect['status']}: {effect['tool']}"
            yield LeftBehind(what=f"{kind} {effect['detail']}".strip(), kind=kind, action="reconcile", **duty)
