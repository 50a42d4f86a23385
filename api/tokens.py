"""Creates, lists and revokes the service's tokens, and says what each role allows."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import cast, get_args

from ..common.digests import digest
from ..common.errors import BadInput, NotFound
from ..common.inputs.declared import ID, UNITS, added_field, parse_duration, unknown_name
from ..common.models import Frozen
from ..evidence.store import tokens
from ..evidence.store.audit_log import CURRENT_REQUEST, RepeatedRequest
from ..evidence.store.evaluations import Store
from ..evidence.store.tokens import (
    NamedToken,
    Person,
    Role,
    begin_session,
    by_digest,
    digest_of,
    end_session,
    holder_of_session,
    listed,
)
from ..scenarios.formats.production.projects import PROJECT_NAME

__all__ = [
    "Identity", "NamedToken", "Permission", "Person", "RepeatedRequest", "Role",
    "begin_session", "by_digest", "carrying_out", "create", "digest_of", "end_session", "expiry_after",
    "holder_of_session", "listed", "revoke", "roles_with",
]  # fmt: skip

MAX_PROJECTS = 50
"""Each project has workers of its own in every process."""
LONGEST_LIFE_IN_DAYS = 3650


class Permission(StrEnum):
    """What a route asks of its caller. The values finish the sentence "this token cannot ..."."""

    POLL = "read metrics or flags"
    READ = "read results"
    SEND = "send evidence"
    RUN = "run, gate, start or abort"
    OPERATE = "promote, resume, lift, approve, settle or triage"


ALLOWED: dict[Role, set[Permission]] = {
    "viewer": {Permission.POLL, Permission.READ},
    "outcomes": {Permission.POLL, Permission.SEND},
    "pipeline": set(Permission) - {Permission.OPERATE},
    "operator": set(Permission),
}


def roles_with(permission: Permission | None) -> list[str]:
    return [role for role, allowed in ALLOWED.items() if permission in (None, *allowed)]


class Identity(Frozen):
    """Who a request comes from. The tokens in the service's own variables have no name."""

    name: str | None
    project: str
    role: Role
    is_person: bool = added_field(False)

    def may(self, permission: Permission) -> bool:
        return permission in ALLOWED[self.role]

    def refusal(self, permission: Permission) -> str:
        who = self.name if self.is_person else "this token"
        return f"{who} has the role {self.role}, and cannot {permission}"


@contextmanager
def carrying_out(request: object) -> Iterator[None]:
    """Marks the changes that are made in the block as one request's, so that a repeat of it changes nothing more."""
    earlier = CURRENT_REQUEST.set(digest(request) if request else None)
    try:
        yield
    finally:
        CURRENT_REQUEST.reset(earlier)


def expiry_after(period: str) -> float:
    """Returns when a token that is made now expires, given a period such as 90d."""
    try:
        seconds: float = parse_duration(period)
    except ValueError as error:
        raise BadInput(f"--expires: {error}") from None
    if not 0 < seconds <= LONGEST_LIFE_IN_DAYS * UNITS["d"]:
        raise BadInput(f"--expires: give more than 0s and at most {LONGEST_LIFE_IN_DAYS}d, or leave it out")
    return time.time() + seconds


def create(store: Store, name: str, project: str, role: str, by: str, expires: float | None = None) -> str:
    if not re.fullmatch(ID, name) or name == "seatrial":
        raise BadInput("a token's name may hold only letters, digits and . : @ + = - _, and is not `seatrial`")
    if not re.fullmatch(PROJECT_NAME, project):
        raise BadInput("a project's name may hold only small letters, digits, - and _, 40 at most")
    if role not in get_args(Role):
        raise BadInput(unknown_name("role", role, get_args(Role)))
    if len({project, *tokens.projects(store)}) > MAX_PROJECTS:
        raise BadInput(f"a service has {MAX_PROJECTS} projects at most")
    if token := tokens.create(store, name, project, cast(Role, role), by, expires):
        store.of_project(project)
        return token
    raise BadInput(f"the project {project} already has a token named {name}; revoke it, or choose another name")


def revoke(store: Store, name: str, project: str | None, by: str) -> NamedToken:
    named = [token for token in listed(store) if token.name == name and project in (None, token.project)]
    if not named:
        raise NotFound(f"there is no token {name!r}; `seatrial tokens list` lists them")
    if len(projects := {token.project for token in named}) > 1:
        raise BadInput(f"{' and '.join(sorted(projects))} each have a token named {name}; give --project")
    tokens.revoke(store, name, named[-1].project, by)
    return named[-1]
