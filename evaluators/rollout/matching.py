"""Sets each conversation of the candidate beside the control's that are nearest in time.

Which conversations meet never depends on their values. So whatever changes over time strikes both sides alike.
"""

from typing import NamedTuple

MOST_WAITING = 40


class MatchedConversations(NamedTuple):
    """One value of the candidate's, and those of the control that it is compared with."""

    candidate: float
    controls: tuple[float, ...]


class Unmatched(NamedTuple):
    """The latest values of each arm that are in no match yet. One of the two is always empty."""

    candidates: tuple[float, ...] = ()
    controls: tuple[float, ...] = ()

    def after(self, arm: str, value: float) -> tuple["Unmatched", MatchedConversations | None]:
        if arm == "candidate" and self.controls:
            return Unmatched(), MatchedConversations(value, self.controls)
        if arm == "candidate":
            return Unmatched(candidates=(*self.candidates[1 - MOST_WAITING :], value)), None
        if self.candidates:
            return Unmatched(candidates=self.candidates[:-1]), MatchedConversations(self.candidates[-1], (value,))
        return Unmatched(controls=(*self.controls[1 - MOST_WAITING :], value)), None
