"""The caller is who a run acts for. It is bound to the gateway, so nothing that the model says can change it."""

from functools import cached_property
from typing import Any

from ...common.inputs.declared import Declared, Many


class Delegate(Declared):
    """A party that acts for the subject, with the scopes that it may use."""

    name: str
    """The party's name."""
    scopes: Many[str]
    """What it may do. A call needs the scope from every party."""


class Caller(Declared):
    """The user for whom the agent acts, and what they may do."""

    subject: str = "anonymous"
    """The user's id."""
    tenant: str | None = None
    """The customer or organisation whose rows they may touch."""
    scopes: Many[str] = ()
    """Their permissions, which a tool's `scope` asks for."""
    authentication: str = "none"
    """How strongly the subject proved who they are, in the words that the policy uses."""
    attributes: dict[str, Any] = {}
    """Anything else that the policy's conditions look at."""
    delegation: tuple[Delegate, ...] = ()
    """The parties between the subject and the agent."""
    actor: Delegate | None = None
    """The agent's own identity."""

    @cached_property
    def authority(self) -> frozenset[str]:
        """Returns the scopes that the subject, each delegate and the actor all hold."""
        parties = [*self.delegation, *([self.actor] if self.actor else [])]
        return frozenset(self.scopes).intersection(*(party.scopes for party in parties))

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What `$caller` and a policy's `caller` hold."""
        return {
            **self.attributes,
            "subject": self.subject,
            "tenant": self.tenant,
            "actor": self.actor.name if self.actor else "agent",
            "scopes": sorted(self.authority),
            "authentication": self.authentication,
            "delegation": [delegate.name for delegate in self.delegation],
        }
