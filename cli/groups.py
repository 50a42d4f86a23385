"""Lists the commands in `--help` under what a user wants to do."""

from typing import Any

from typer.core import TyperGroup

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

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", self.commands[name].get_short_help_str(200)) for name in names])
