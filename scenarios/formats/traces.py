"""The `traces` section of a rollout's file."""

from typing import Literal

from ...common.declared import Declared, Many, added_field


class Traces(Declared):
    """How the traces of real traffic are judged and turned into outcomes."""

    rules: str | None = None
    """The file of audit rules that judges each trace."""
    clean: Literal["success", "pending"]
    """Whether a trace that breaks no rule is a success, or awaits a label."""
    service: Many[str] = added_field(())
    """The `service.name` of the agent. It is needed where another service's traces carry the same version."""
