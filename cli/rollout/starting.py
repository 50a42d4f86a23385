"""What `rollout start` does."""

from pathlib import Path

from ...api.project.rollouts import open_rollouts
from ...api.rollout.files import load_unresolved
from ...api.rollout.status import RolloutStatus
from ..terminal import INTERRUPTED, err, exit_code, say, text
from .report import show_rollout


def start_rollout(file: Path, by: str | None, *, detach: bool, replace: bool, take_over: bool, as_json: bool) -> int:
    told, spinner = 0, err.status("")

    def watch(status: RolloutStatus) -> None:
        nonlocal told
        for entry in status.decisions[told:]:
            say(f"{entry.weight:>3}% {entry.what}: {entry.reason}", to=err)
        told = len(status.decisions)
        spinner.update(text(status.reason))

    name = load_unresolved(file)[0].id
    try:
        with spinner:
            started = open_rollouts(by).start(file, None if detach else watch, replace=replace, take_over=take_over)
    except KeyboardInterrupt:
        watched = "only a running `serve` or `worker` now watches it"
        say(f"Interrupted. The candidate keeps its traffic, and {watched}.", to=err)
        say(f"To go on: seatrial rollout start {file}\nTo end it: seatrial rollout abort {name}", to=err)
        return INTERRUPTED
    show_rollout(started.rollout, as_json=as_json)
    return exit_code(started.decision)
