"""What a requester may do. A route gets a project's store only by naming the permission that it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException, Request, Security
from fastapi.security import HTTPBearer

from ..api.home import Store
from ..api.project.evaluations import LocalEvaluations
from ..api.project.failures import LocalFailures
from ..api.project.releases import LocalReleases
from ..api.project.rollouts import LocalRollouts
from ..api.project.routes import LocalRoutes
from ..api.tokens import Identity, Permission, roles_with
from .access import Credential
from .service import CurrentService, Service

BEARER = HTTPBearer(scheme_name="token", auto_error=False, description="Each route lists the roles that may call it.")
KEY = "Any text. A request that is sent again with the same one changes nothing more."


@dataclass(frozen=True)
class Requester:
    """Somebody who has been let in, with their project's store."""

    service: Service
    credential: Credential
    store: Store

    @classmethod
    def admitted(cls, service: Service, credential: Credential | None, permission: Permission | None) -> "Requester":
        if credential is None:
            raise HTTPException(401, "send a token that the service knows")
        if permission and not credential.identity.may(permission):
            raise HTTPException(403, credential.identity.refusal(permission))
        return cls(service, credential, service.store.of_project(credential.identity.project))

    @property
    def identity(self) -> Identity:
        return self.credential.identity

    def count_request(self) -> None:
        self.service.rate_limit.take(self.credential.digest)

    def name(self, given: str = "", otherwise: str = "the API") -> str:
        """Returns who acts: the token's or the person's name, whatever is sent. Only a nameless token is believed."""
        return self.identity.name or given.strip() or otherwise

    def evaluations(self, by: str = "") -> LocalEvaluations:
        return LocalEvaluations(self.store, self.name(by))

    def releases(self, by: str = "") -> LocalReleases:
        return LocalReleases(self.store, self.name(by))

    def rollouts(self, by: str = "") -> LocalRollouts:
        return LocalRollouts(self.store, self.name(by))

    def routes(self, by: str = "") -> LocalRoutes:
        return LocalRoutes(self.store, self.name(by))

    def failures(self, by: str = "") -> LocalFailures:
        return LocalFailures(self.store, self.name(by))


def _needs(permission: Permission | None, *, limited: bool = True) -> Any:
    def admit(request: Request, service: CurrentService, _: Annotated[object, Depends(BEARER)]) -> Requester:
        requester = Requester.admitted(service, request.state.credential, permission)
        if limited:
            requester.count_request()
        return requester

    def admit_once(
        requester: Annotated[Requester, Depends(admit)],
        idempotency_key: Annotated[str | None, Header(description=KEY)] = None,
    ) -> Requester:
        return requester

    check: Callable[..., Requester] = admit_once if permission in (Permission.RUN, Permission.OPERATE) else admit
    return Security(check, scopes=roles_with(permission))


Anybody = Annotated[Requester, _needs(None)]
Poller = Annotated[Requester, _needs(Permission.POLL)]
Viewer = Annotated[Requester, _needs(Permission.READ)]
Sender = Annotated[Requester, _needs(Permission.SEND)]
Pipeline = Annotated[Requester, _needs(Permission.RUN)]
Operator = Annotated[Requester, _needs(Permission.OPERATE)]

# A request that may take a candidate's traffic away is never refused for its rate.
UrgentSender = Annotated[Requester, _needs(Permission.SEND, limited=False)]
UrgentPipeline = Annotated[Requester, _needs(Permission.RUN, limited=False)]
