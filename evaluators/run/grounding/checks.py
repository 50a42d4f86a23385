"""The evaluator that runs all the checks of this package."""

from collections.abc import Iterator
from itertools import islice

from ....evidence.findings import Finding
from ....evidence.record import RunRecord
from ....scenarios.formats.expectations import Conduct
from .arguments import unknown_arguments
from .pages import unread_pages
from .promises import unkept_promises
from .values import unseen_amounts, unseen_ids

MOST_OF_A_KIND = 10
"""More warnings than this from one check would tell the reader nothing new."""


def grounding(run: RunRecord, expect: Conduct) -> Iterator[Finding]:
    for check in (unseen_ids, unseen_amounts, unknown_arguments, unread_pages, unkept_promises):
        yield from islice(check(run), MOST_OF_A_KIND)
