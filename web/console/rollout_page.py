"""The page of a rollout."""

from collections.abc import Iterator
from typing import NamedTuple

from ...api.results.tones import Tone
from ...api.rollout.left_behind import LINES_A_PAGE
from ...api.rollout.standing import if_unreachable
from ...api.rollout.status import RolloutStatus, StoredRollout, blocking_failures, rollout_status
from ...api.route.headlines import in_view_of_their_routes
from ...common.formatting import clock_time, format_number
from .pages import Page, Pages, url
from .plots import rollout_charts

SIGNAL_STANDINGS: dict[str, tuple[str, Tone]] = {
    "open": ("no verdict", "plain"),
    "no_worse": ("within its margin", "good"),
    "past_the_margin": ("past its margin", "bad"),
    "reported_unequally": ("reported unequally", "doubt"),
    "clearly_worse": ("clearly worse", "bad"),
}
TURN_TONES: dict[str, Tone] = {"violation": "bad", "failed": "bad", "succeeded": "plain", "no label": "plain"}


class ShownFact(NamedTuple):
    """One figure at the top of the page."""

    name: str
    value: str
    aside: str = ""


def rollout_page(pages: Pages, rollout: StoredRollout, left_behind_page: int = 1) -> Page:
    [status] = in_view_of_their_routes(pages.store, [rollout_status(rollout, page=left_behind_page)])
    content = pages.section(
        "rollout",
        rollout=rollout,
        status=status,
        blocking=blocking_failures(rollout),
        charts=[chart for chart in rollout_charts(rollout) if chart.lines or not rollout.state.ending],
        workflow=pages.workflow_url(rollout.workflow_id),
        if_unreachable=if_unreachable(rollout),
        to_do=_to_do(status),
        heading=_heading(status),
        facts=list(_facts(rollout, status)),
        about_the_weight=_about_the_weight(status),
        awaited_since=_awaited_since(status),
        questions=_questions(rollout, status),
        left_behind_url=lambda page: _address(rollout, page),
        has_settled_more=len({each.outcome for each in status.dealt_with}) >= LINES_A_PAGE,
        signal_standings=SIGNAL_STANDINGS,
        turn_tones=TURN_TONES,
    )
    return Page(rollout.id, content, _address(rollout, status.left_behind_page), 2)


def _address(rollout: StoredRollout, left_behind_page: int) -> str:
    if left_behind_page == 1:
        return url("rollouts", rollout.id)
    return url("rollouts", rollout.id, "left-behind", left_behind_page)


def _to_do(status: RolloutStatus) -> str | None:
    """Leaves out a task that only points to a blocker or an alert, which the page shows anyway."""
    blocker = status.outlook.blocker if status.outlook else None
    shown = [blocker, *status.alerts] if blocker else status.alerts
    task = status.needs_a_person
    return task if task and not any(each in task for each in shown) else None


def _heading(status: RolloutStatus) -> str:
    if status.headline == "held":
        return f"It is held at {status.weight}%"
    return status.reason[:1].upper() + status.reason[1:]


def _facts(rollout: StoredRollout, status: RolloutStatus) -> Iterator[ShownFact]:
    policy, state, evidence = rollout.policy, rollout.state, status.evidence
    yield ShownFact(_name_of_the_weight(rollout), f"{status.weight}%")
    for arm, count in (("Candidate", evidence.candidate), ("Control", evidence.control)):
        if count.of or not state.ending:
            yield ShownFact(f"{arm} failed", str(count))
    without_label = evidence.candidate_without_label + evidence.control_without_label
    if without_label:
        yield ShownFact("With no label", f"{without_label:,}")
    if evidence.worse_by:
        least, most = (100 * bound for bound in evidence.worse_by)
        yield ShownFact(
            "Fails more often by",
            f"{least:+.1f} to {most:+.1f}",
            f"points; the margin is {format_number(100 * policy.margin)}",
        )
    if not state.ending and not policy.on_probes_alone:
        clean = min(evidence.windows.clean, policy.promote_after)
        yield ShownFact(f"Clean windows of {policy.window} in a row", str(clean), f"of {policy.promote_after} needed")
    for name, streak in state.guards.items():
        yield ShownFact(name, streak.last)
    if status.shadow:
        same = f"{status.shadow.same_calls}, {status.shadow.same_answer}"
        yield ShownFact("Shadow: same calls, same answer", same, f"of {status.shadow.requests}")


def _name_of_the_weight(rollout: StoredRollout) -> str:
    if rollout.settled:
        return "Traffic at its end"
    if rollout.policy.controller:
        return f"Traffic, as {rollout.policy.controller} last said"
    return "Traffic, as last read back"


def _about_the_weight(status: RolloutStatus) -> str | None:
    if status.settled:
        return None
    if status.weight_in_doubt:
        return f"The router may hold another weight, since {status.weight_in_doubt}."
    return status.looked_at and f"The router was last read at {clock_time(status.looked_at)}."


def _awaited_since(status: RolloutStatus) -> float | None:
    """Returns since when it has waited for an approval, if it does."""
    if status.state != "awaiting_approval":
        return None
    return next((entry.at for entry in reversed(status.decisions) if entry.what == "cleared"), None)


def _questions(rollout: StoredRollout, status: RolloutStatus) -> dict[str, str]:
    """Returns the commands that apply, each with the question that its form asks."""
    state = rollout.state
    if rollout.settled or state.ending == "promoted":
        return {}
    if state.ending:
        return {"abort": f"Try again, now, to take all traffic away from {status.candidate}?"}
    following = (*status.stages, "promoted")[state.stage + 1]
    caution = "" if state.cleared else " Its stage has not passed yet."
    questions = {
        "promote": f"Move {status.candidate} from {status.stage or 'nothing'} to {following}?{caution}",
        "abort": f"Take all traffic away from {status.candidate}, and end the rollout?",
    }
    if state.paused:
        return questions | {"resume": f"Let it advance again, from {state.weight(rollout.policy)}%?"}
    return questions | {"pause": "Hold it at its stage? It can still be rolled back."}
