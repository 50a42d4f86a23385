"""Works out what a tool reported of a call: by the user's declarations where they apply, and else by its own words."""

import json
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from ...common.comparing.patterns import search
from ..events import Basis
from .batches import shortfall_in
from .jobs import is_only_accepted
from .results import read_result
from .transit import IN_TRANSIT, transit_failure

SEARCHED = 1000


@dataclass(frozen=True)
class ResultRules:
    """What a world or the rules of an audit declare about their tools' results."""

    failed: str | None = None
    """Matches the result of a call that failed. Any other result is then a success."""
    unknown: str = IN_TRANSIT
    """Matches the failures after which a write may have taken effect all the same."""

    def says_failed(self, value: Any) -> bool:
        return bool(self.failed and search(self.failed, _text_of(value)[:SEARCHED]))

    def leaves_doubt(self, error: Any) -> bool:
        """Matches `unknown` against both ends of an error, since a traceback names its cause last."""
        text = _text_of(error)
        ends = (text[:SEARCHED], text[SEARCHED:][-SEARCHED:])
        return any(search(self.unknown, end) or search(self.unknown, end.replace("_", " ")) for end in ends)


class Said(Enum):
    """What a result or an error says of its call."""

    WORKED = auto()
    ACCEPTED = auto()
    PARTLY = auto()
    FAILED = auto()
    BROKE_OFF = auto()
    """It failed in a way that can follow a write, as a timeout or a crash can."""
    NOTHING = auto()
    """The result is empty, as that of a function which returns none."""
    UNCLEAR = auto()


class CallReport(NamedTuple):
    """What a tool reported, and whether a declaration or its own words decided that."""

    said: Said
    basis: Basis = Basis.RESULT
    undone: tuple[str, ...] | None = None


def report_of_read(result: Any, rules: ResultRules) -> CallReport:
    if rules.failed:
        return CallReport(Said.FAILED if rules.says_failed(result) else Said.WORKED, Basis.DECLARATION)
    return CallReport(Said.FAILED if read_result(result, of_write=False) == "failed" else Said.WORKED)


def report_of_error(error: Any, rules: ResultRules, basis: Basis = Basis.RESULT) -> CallReport:
    if not rules.leaves_doubt(error):
        return CallReport(Said.FAILED, basis)
    return CallReport(Said.BROKE_OFF, Basis.RESULT if rules.unknown == IN_TRANSIT else Basis.DECLARATION)


def report_of_write(result: Any, tool: str, args: Any, rules: ResultRules) -> CallReport:
    # A timeout comes from what lies between the agent and the tool, so `failed` need not foresee its words.
    cause = transit_failure(IN_TRANSIT, result, tool, args)
    if cause and (search(rules.unknown, cause) or rules.leaves_doubt(result)):
        return CallReport(Said.BROKE_OFF)
    shortfall = shortfall_in(result, tool, args)
    if shortfall and not shortfall.whole:
        return CallReport(Said.PARTLY, undone=shortfall.items)
    if rules.says_failed(result):
        return report_of_error(result, rules, Basis.DECLARATION)
    if shortfall:
        return report_of_error(result, rules)
    reading = "worked" if rules.failed else read_result(result, of_write=True, tool=tool, args=args)
    if reading == "failed":
        return report_of_error(result, rules)
    if is_only_accepted(result, tool, args):
        return CallReport(Said.ACCEPTED)
    if rules.failed:
        return CallReport(Said.WORKED, Basis.DECLARATION)
    if reading == "unclear":
        return CallReport(Said.UNCLEAR)
    return CallReport(Said.NOTHING if result in (None, "", [], {}) else Said.WORKED)


def _text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
