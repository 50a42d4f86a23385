"""The first page."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from ...api.project.routes import LocalRoutes
from ...api.rollout.status import find_rollouts
from ...api.run.status import find_evaluations, waiting_approvals
from .pages import LISTED_A_PAGE, Page, Pages, url

T = TypeVar("T")


def home_page(pages: Pages, words: str = "", only: str | None = None, number: int = 1) -> Page:
    evaluations, more_evaluations = _page_of(find_evaluations(pages.store, words, only), number)
    rollouts, more_rollouts = _page_of(find_rollouts(pages.store, words, only), number)
    content = pages.section(
        "home",
        evaluations=evaluations,
        routes=LocalRoutes(pages.store, "").listed(),
        rollouts=rollouts,
        approvals=waiting_approvals(pages.store),
        words=words,
        only=only,
        number=number,
        has_more=more_evaluations or more_rollouts,
    )
    return Page("Seatrial", content, url(q=words, only=only, page=number > 1 and number), 2)


def _page_of(found: Iterator[T], number: int) -> tuple[list[T], bool]:
    listed = list(islice(found, (number - 1) * LISTED_A_PAGE, number * LISTED_A_PAGE + 1))
    return listed[:LISTED_A_PAGE], len(listed) > LISTED_A_PAGE
