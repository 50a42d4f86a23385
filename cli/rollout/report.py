"""How a rollout reads on the terminal."""

from rich.text import Text

from ...api.rollout.status import RolloutStatus
from ...common.formatting import clock_time, format_number, plural
from ..terminal import detail, next_command, out, print_json, say, table, text

LISTED = 10
COLOURS = {"good": "green", "bad": "red"}


def standing(status: RolloutStatus) -> Text:
    """The state by its name, which scripts look for, unless the headline says more."""
    says_more = status.headline not in ("", status.state.replace("_", " "))
    return text(status.headline if says_more else status.state, f"bold {COLOURS.get(status.tone, 'yellow')}")


def show_rollout(status: RolloutStatus, *, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    _show_standing(status)
    _show_evidence(status)
    _show_shadow(status)
    _show_left_behind(status)
    if detail.wanted:
        rows = ([text(clock_time(e.at), "dim"), e.what, f"{e.weight}%", e.by, e.reason] for e in status.decisions)
        out.print(table("when", "what", "weight", "by", "why", rows=rows))
    _show_next_commands(status)


def _show_standing(status: RolloutStatus) -> None:
    share = f"{status.candidate} has {status.weight}% of the traffic and {status.control} the rest"
    share = f"{status.candidate} has all the traffic" if status.weight == 100 else share
    say(standing(status) + text(":"), f"In {status.id}, {share}: {status.reason}.")
    if status.weight_in_doubt and not status.settled:
        say(f"The router may hold another weight, since {status.weight_in_doubt}.")
    # After a rollback that has taken effect, the commands at the end say what there is to do.
    if status.tone == "bad" and status.needs_a_person and not (status.settled and status.weight == 0):
        say(status.needs_a_person, style="red")
    if status.cause and status.cause.run:
        say(f"The cause is {status.cause.message}.", style="red")
    if status.violation and len(status.violation.names) > 1:
        names = ", ".join(f"{kind} {name}" for kind, name in status.violation.names.items())
        say(f"The violation is in: {names}.", style="red")
    for alert in status.alerts:
        say(f"alert: {alert}", style="yellow")
    if status.outlook:
        say(status.outlook.summary)


def _show_evidence(status: RolloutStatus) -> None:
    evidence = status.evidence
    if evidence.candidate.of and not status.cause:
        control = f", and the control {evidence.control}" if evidence.control.of else ""
        say(f"At {status.stage}, the candidate failed {evidence.candidate}{control}.")
    if status.models:
        say(status.models.summary)
    if without_label := evidence.candidate_without_label + evidence.control_without_label:
        say(f"Another {plural(without_label, 'conversation')} had no label.")
    if evidence.signals and evidence.control_conversations:
        say("\n  ".join(["Signals:", *map(str, evidence.signals)]))
    if evidence.groups and detail.wanted:
        rows = ([f"{each.kind} {each.name}", str(each.candidate), str(each.control)] for each in evidence.groups)
        out.print(table("group", "candidate failed", "control failed", rows=rows))


def _show_shadow(status: RolloutStatus) -> None:
    shadow = status.shadow
    if not (shadow and shadow.requests):
        return
    cost = ""
    if shadow.candidate_cost is not None and shadow.control_cost is not None:
        candidate, control = format_number(shadow.candidate_cost, 4), format_number(shadow.control_cost, 4)
        cost = f" It cost {candidate}, and the control {control}."
    say(
        f"Of {shadow.requests:,} copied requests, the candidate made the control's calls in "
        f"{shadow.same_calls:,} and gave its answer in {shadow.same_answer:,}.{cost}"
    )


def _show_left_behind(status: RolloutStatus) -> None:
    if not status.left_behind:
        return
    page, pages = status.left_behind_page, status.left_behind_pages
    overdue = f" ({status.left_behind_overdue:,} overdue)" if status.left_behind_overdue else ""
    say(f"Left behind, which a rollback cannot undo: {status.left_behind_in_all:,}{overdue}", style="yellow")
    listed = status.left_behind if detail.wanted or page > 1 else status.left_behind[:LISTED]
    rows = []
    for each in listed:
        deadline = clock_time(each.deadline)
        by = text(f"{deadline}, overdue", "red") if each.overdue else deadline
        rows.append([each.outcome, each.what, each.action, each.owner, by])
    out.print(table("outcome", "what", "to do", "owner", "by", rows=rows))
    if len(listed) < len(status.left_behind):
        unlisted = status.left_behind_in_all - len(listed)
        next_command(f"seatrial rollout status {status.id} --verbose", f"For the other {unlisted:,}")
    elif page < pages:
        next_command(f"seatrial rollout status {status.id} --page {page + 1}", f"This is page {page} of {pages}")


def _show_next_commands(status: RolloutStatus) -> None:
    if status.cause and status.cause.run:
        next_command(f"seatrial show {status.cause.run}")
    if status.left_behind:
        next_command(f"seatrial rollout settle {status.id}", "Once those are dealt with")
    if status.banned:
        next_command(
            f"seatrial rollout lift {status.candidate} --reason ...", f"Only if {status.candidate} is not at fault"
        )
    if status.state == "awaiting_approval":
        next_command(f"seatrial rollout promote {status.id} --from-weight {status.weight} --reason ...")
