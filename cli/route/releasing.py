"""What `release` shows while it goes on, and when it ends."""

from pathlib import Path

from ...api.project.releasing import ReleaseCommand, release
from ...api.reports.markdown import release_markdown
from ...api.route.status import ReleaseStatus
from ...common.errors import BadInput
from ...common.inputs.writing import write_text
from ..terminal import INTERRUPTED, err, exit_code, say, text, users_prints_aside
from .report import show_release


def progress_line(status: ReleaseStatus) -> str:
    """A pipeline's log has no spinner, so a release that waits says here what it waits for."""
    if status.state == "waiting":
        return f"{status.id}: {status.reason}"
    weight = f" at {status.weight}%" if status.weight else ""
    return f"{status.id}: {status.state.replace('_', ' ')}{weight}"


def see_through(command: ReleaseCommand, markdown: Path | None, *, as_json: bool) -> int:
    told: tuple[str, int] | None = None
    spinner = err.status("")

    def watch(status: ReleaseStatus) -> None:
        nonlocal told
        if status.decision == "pending" and told != (status.state, status.weight):
            told = (status.state, status.weight)
            say(progress_line(status), style="dim", to=err)
        spinner.update(text(status.reason))

    try:
        with users_prints_aside(), spinner:
            report = release(command, watch)
    except KeyboardInterrupt:
        say("Interrupted. Nothing is lost, and the same command goes on with it.", to=err)
        say("A candidate keeps the traffic that it has. To end its release: seatrial route abort ROUTE", to=err)
        return INTERRUPTED
    if markdown:
        write_text(markdown, release_markdown(report))
    if report.state == "refused":
        raise BadInput(f"{report.id} could not begin its rollout: {report.reason}\nMend that, and repeat the command")
    show_release(report, as_json=as_json)
    is_under_way = report.decision == "pending" and not report.stopped
    return 0 if is_under_way else exit_code(report.decision)
