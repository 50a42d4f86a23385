"""Reads and steers a project's routes."""

from dataclasses import dataclass
from typing import Protocol

from ...activities.route import releasing
from ...activities.route.status import release_status
from ...activities.route.undo import undo
from ...common.errors import BadInput
from ...evidence.store import audit_log
from ...evidence.store.evaluations import Store
from ..client import Server, configured_server
from ..home import login_name, open_store
from ..route.status import ReleaseReport, ReleaseStatus, RouteStatus, StoredRoute, release_report, route_status
from ..route.submitting import NewRelease, ReleaseRequest, RunsReport, note_runs


class Routes(Protocol):
    """A project's routes, in a store or on the service."""

    def listed(self) -> list[RouteStatus]: ...

    def status(self, name: str) -> RouteStatus: ...

    def report(self, name: str, release: str) -> ReleaseReport: ...

    def submit(self, name: str, request: ReleaseRequest) -> ReleaseStatus: ...

    def note_runs(self, name: str, release: str, report: RunsReport) -> ReleaseStatus: ...

    def undo(self, name: str, reason: str | None, version: str | None) -> RouteStatus: ...

    def abort(self, name: str, release: str | None, reason: str | None) -> RouteStatus: ...


def open_routes(by: str | None = None) -> Routes:
    server, by = configured_server(), by or login_name()
    return RemoteRoutes(server, by) if server else LocalRoutes(open_store(), by)


@dataclass(frozen=True)
class LocalRoutes(Routes):
    """The routes in a store, as one person sees and steers them."""

    store: Store
    by: str

    def listed(self) -> list[RouteStatus]:
        return [route_status(route, whole=False) for route in StoredRoute.all(self.store)]

    def status(self, name: str) -> RouteStatus:
        return route_status(StoredRoute.get(self.store, name))

    def report(self, name: str, release: str) -> ReleaseReport:
        return release_report(StoredRoute.get(self.store, name), release)

    def submit(self, name: str, request: ReleaseRequest) -> ReleaseStatus:
        return self.submit_as(name, request, operator=False)

    def submit_as(self, name: str, request: ReleaseRequest, *, operator: bool) -> ReleaseStatus:
        """Takes a pipeline's release. The watchdog starts its workflow, as soon as Temporal answers."""
        release = NewRelease.sent(self.store, name, request, self.by, operator=operator).submit()
        route = StoredRoute.get(self.store, name)
        return release_status(route, route.state.release(release))

    def note_runs(self, name: str, release: str, report: RunsReport) -> ReleaseStatus:
        route = note_runs(StoredRoute.get(self.store, name), release, report)
        return release_status(route, route.state.release(release))

    def undo(self, name: str, reason: str | None, version: str | None) -> RouteStatus:
        if not audit_log.is_repeat(self.store.engine):
            undo(StoredRoute.get(self.store, name), self.by, (reason or "").strip() or f"by {self.by}", version)
        return self.status(name)

    def abort(self, name: str, release: str | None, reason: str | None) -> RouteStatus:
        """Stops a release that has not been promoted. By default that is the one under way."""
        if not audit_log.is_repeat(self.store.engine):
            route = StoredRoute.get(self.store, name)
            pending = [each for each in route.state.releases if release_status(route, each).decision == "pending"]
            chosen = [route.state.release(release)] if release else pending
            if not chosen or chosen[0] not in pending:
                raise BadInput(f"{release or 'every release'} has ended. To take a promotion back, use `route undo`")
            releasing.abort(route, chosen[0], self.by, reason)
        return self.status(name)


@dataclass(frozen=True)
class RemoteRoutes(Routes):
    """The routes of the token's project on the service."""

    server: Server
    by: str

    def listed(self) -> list[RouteStatus]:
        return self.server.get(dict[str, list[RouteStatus]], "routes")["routes"]

    def status(self, name: str) -> RouteStatus:
        return self.server.get(RouteStatus, "routes", name)

    def report(self, name: str, release: str) -> ReleaseReport:
        return self.server.get(ReleaseReport, "routes", name, "releases", release)

    def submit(self, name: str, request: ReleaseRequest) -> ReleaseStatus:
        body = request.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return self.server.post(ReleaseStatus, "routes", name, "releases", body=body)

    def note_runs(self, name: str, release: str, report: RunsReport) -> ReleaseStatus:
        return self.server.post(ReleaseStatus, "routes", name, "releases", release, "runs", body=report)

    def undo(self, name: str, reason: str | None, version: str | None) -> RouteStatus:
        body = {"by": self.by, "reason": reason, "version": version}
        return self.server.post(RouteStatus, "routes", name, "undo", body=body)

    def abort(self, name: str, release: str | None, reason: str | None) -> RouteStatus:
        body = {"by": self.by, "reason": reason, "release": release}
        return self.server.post(RouteStatus, "routes", name, "abort", body=body)
