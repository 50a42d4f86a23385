"""The top command. Its `--help` lists the commands under what a user wants to do."""

import os
import re
from typing import Any

from typer.core import TyperGroup

PASTED_ID = re.compile(r"\s*\w[\w./-]*\s*")
GROUPS = {
    "Write scenarios": ("init", "check", "schema"),
    "Test an agent": ("run", "show", "rejudge", "audit", "load", "calibrate"),
    "Steer a long evaluation": ("status", "pause", "resume", "retry", "cancel", "approve", "reject"),
    "Decide a release": ("compare", "gate", "plan", "export", "import"),
    "Roll out and learn from production": ("release", "route", "rollout", "failures", "drift", "burn", "readiness"),
    "Run the service": ("serve", "worker", "tokens", "schedule", "log", "verify", "prune", "rekey", "traces"),
}


class GroupedCommands(TyperGroup):
    """The top command, whose help has a section for each group."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_without_pasted_spaces(argument) for argument in args])

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", self.commands[name].get_short_help_str(200)) for name in names])


def _without_pasted_spaces(argument: str) -> str:
    """An id that was pasted often has a space at its end. So may the name of a file, which stays as it is."""
    if PASTED_ID.fullmatch(argument) and not os.path.lexists(argument):
        return argument.strip()
    return argument
