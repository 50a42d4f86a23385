"""The page of a route."""

from ...api.reports.production import arm_figures
from ...api.route.status import StoredRoute, route_status
from .pages import Page, Pages, url


def route_page(pages: Pages, name: str) -> Page:
    route = StoredRoute.get(pages.store, name)
    content = pages.section(
        "route",
        route=route_status(route),
        arms=list(arm_figures(route)),
        workflow=pages.workflow_url(route.workflow_id),
        workflow_of=lambda release: pages.workflow_url(route.workflow_id_of(release)),
    )
    return Page(name, content, url("routes", name), 2)
