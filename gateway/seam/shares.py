"""Shares out among calls that were made side by side the changes that were seen after them all."""

from collections.abc import Sequence

from ...common.values import Row, leaves, normalized
from ...evidence.events import Change


def shares_of(changes: Sequence[Change], calls: Sequence[tuple[str, Row]]) -> list[tuple[Change, ...]] | None:
    """Returns the changes of each call, given as its tool and arguments, or None where they cannot be told apart.

    A change belongs to the call whose arguments it has most of. Calls that are alike get theirs in turn.
    """
    shares: list[list[Change]] = [[] for _ in calls]
    for change in changes:
        values = _values_in([change.before, change.after])
        scores = [len(values & _values_in(args)) for _, args in calls]
        best = [i for i, score in enumerate(scores) if score == max(scores)]
        if not best or any(calls[i] != calls[best[0]] for i in best):
            return None
        alike = [sum(other.collection == change.collection for other in shares[i]) for i in best]
        shares[best[alike.index(min(alike))]].append(change)
    return list(map(tuple, shares))


def _values_in(value: object) -> set[str]:
    return {str(normalized(leaf)) for _, leaf in leaves(value) if leaf is not None}
