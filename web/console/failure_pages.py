"""The pages of the failure registry."""

from typing import get_args

from ...api.feedback import failures as repairing
from ...api.project.failures import LocalFailures
from ...evidence.findings import Layer
from .pages import Page, Pages, url


def failures_page(pages: Pages) -> Page:
    content = pages.section("failures", listed=repairing.list_failures(pages.store))
    return Page("Failures", content, url("failures"), 5)


def failure_page(pages: Pages, name: str) -> Page:
    failure = LocalFailures(pages.store, "").get(name)
    return Page(name, pages.section("failure", failure=failure, layers=get_args(Layer)), url("failures", name), 5)
