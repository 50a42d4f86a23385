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
        scores = [_likeness(change, args) for _, args in calls]
        best = [i for i, score in enumerate(scores) if score == max(scores)]
        if not best or any(calls[i] != calls[best[0]] for i in best):
            return None
        alike = [sum(other.collection == change.collection for other in shares[i]) for i in best]
        shares[best[alike.index(min(alike))]].append(change)
    return list(map(tuple, shares))


def belongs_to_another(change: Change, own: Sequence[Row], others: Sequence[Row]) -> bool:
    """Whether a change has more of the arguments of one of the `others` than of any of the `own` calls."""
    best = max(_likeness(change, args) for args in own)
    return any(_likeness(change, args) > best for args in others)


def _likeness(change: Change, args: Row) -> int:
    return len(_values_in([change.before, change.after]) & _values_in(args))


def _values_in(value: object) -> set[str]:
    return {str(normalized(leaf)) for _, leaf in leaves(value) if leaf is not None}
