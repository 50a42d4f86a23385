"""How routes and releases read on the terminal."""

from collections.abc import Sequence

from rich.text import Text

from ...api.rollout.status import RolloutStatus
from ...api.route.status import ListedRelease, ReleaseReport, RouteStatus
from ...common.formatting import clock_time
from ..release.report import show_scorecard
from ..rollout.report import show_rollout
from ..terminal import detail, next_command, out, print_json, say, table, text, verdict

LISTED = 10
TONE_STYLES = {"good": "green", "bad": "red", "doubt": "yellow", "active": "yellow", "plain": ""}


def show_release(report: ReleaseReport, *, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    is_blocked = report.state == "blocked"
    if report.scorecard and (is_blocked or detail.wanted):
        show_scorecard(report.scorecard)
    if report.rollout_status and (report.state in ("rolled_back", "halted") or detail.wanted):
        show_rollout(report.rollout_status, as_json=False)
        return
    reason = f"it did not pass the gate, and {report.control} keeps the traffic" if is_blocked else report.reason
    say(_state(report) + text(":"), f"{report.candidate} on {report.route}: {reason}.", text(f"({report.id})", "dim"))
    if report.decision == "pending" and not report.stopped:
        next_command(f"seatrial route show {report.route}")
    elif report.decision == "inconclusive" or report.state == "aborted":
        next_command("repeat the command with --again", "To begin it anew")


def show_routes(routes: Sequence[RouteStatus], *, as_json: bool) -> None:
    if as_json:
        print_json({"routes": routes})
    elif routes:
        rows = (
            [route.name, route.live, route.releases[0].candidate, _state(route.releases[0]), "; ".join(route.alerts)]
            for route in routes
        )
        out.print(table("route", "live", "last candidate", "state", "alerts", rows=rows))
        for route in routes:
            if route.needs_a_person:
                say(f"{route.name}: {route.needs_a_person}", style=TONE_STYLES[route.tone])
    else:
        say("There are no routes yet. The first `seatrial release` makes one.")


def show_route(route: RouteStatus, *, as_json: bool) -> None:
    if as_json:
        print_json(route)
        return
    say(text(f"{route.name}:", "bold"), f"{route.summary}.", style="red" if route.not_taken_back else "")
    if route.watched_until:
        until = clock_time(route.watched_until)
        say(f"Until {until}, a violation or a burning budget gives the traffic back to {route.previous}.")
    for alert in route.alerts:
        say(f"alert: {alert}", style="yellow")
    if route.needs_a_person:
        say(route.needs_a_person, style=TONE_STYLES[route.tone])
    limit = None if detail.wanted else LISTED
    releases = ([each.id, each.candidate, _state(each), each.reason] for each in route.releases[:limit])
    out.print(table("release", "candidate", "state", "why", rows=releases))
    released = {each.id for each in route.releases}
    others = [[each.id, each.candidate, _state(each), each.reason] for each in route.rollouts]
    others = [row for row in others if row[0] not in released]
    if others:
        out.print(table("other rollout", "candidate", "state", "why", rows=others[:limit]))
    if detail.wanted:
        say(f"It is the {route.traffic}. The next candidate is held against {route.baseline or 'new runs'}.")
        events = ([text(clock_time(event.at), "dim"), event.what, event.by, event.reason] for event in route.events)
        out.print(table("when", "what", "by", "why", rows=events))


def _state(status: ListedRelease | RolloutStatus) -> Text:
    """Keeps the state's own name unless the headline says more. A service of the previous release sends none."""
    if not status.headline:
        return verdict(status.state)
    says_more = status.headline != status.state.replace("_", " ")
    return text(status.headline if says_more else status.state, f"bold {TONE_STYLES[status.tone]}")
