"""The pages of the failure registry."""

from typing import get_args

from ...api.feedback import failures as repairing
from ...api.feedback.waivers import WAIVERS, waiver_in_words
from ...api.project.failures import LocalFailures
from ...evidence.findings import Layer
from .pages import Page, Pages, url

PLACES_SHOWN = 12
SEVERITIES = {
    "": "Choose one",
    "P0": "P0: blocks every release",
    "P1": "P1: blocks those in scope",
    "P2": "P2",
    "P3": "P3",
}


def failures_page(pages: Pages) -> Page:
    content = pages.section("failures", listed=repairing.list_failures(pages.store))
    return Page("Failures", content, url("failures"), 5)


def failure_page(pages: Pages, name: str) -> Page:
    failure = LocalFailures(pages.store, "").get(name)
    content = pages.section(
        "failure",
        failure=failure,
        places=[(place, pages.run_url(place)) for place in failure.seen_in[:PLACES_SHOWN]],
        waiver=waiver_in_words(failure),
        can_be_taken_up=failure.state in WAIVERS and not failure.lapsed,
        layers=get_args(Layer),
        severities=SEVERITIES,
    )
    return Page(name, content, url("failures", name), 5)
