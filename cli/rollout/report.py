"""How a rollout reads on the terminal."""

from ...api.rollout.status import RolloutStatus
from ...common.formatting import clock_time, plural
from ..terminal import detail, headline, next_command, out, print_json, say, table, text

LISTED = 10


def show_rollout(status: RolloutStatus, *, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    share = f"{status.candidate} has {status.weight}% of the traffic and {status.control} the rest"
    share = f"{status.candidate} has all the traffic" if status.weight == 100 else share
    headline(status.state, f"In {status.id}, {share}: {status.reason}.")
    if (cause := status.cause) and cause.run:
        say(f"The cause is {cause.message}.", style="red")
    for alert in status.alerts:
        say(f"alert: {alert}", style="yellow")
    if status.outlook:
        say(status.outlook.summary)
    evidence = status.evidence
    if evidence.candidate.of and not cause:
        control = f", and the control {evidence.control}" if evidence.control.of else ""
        say(f"At {status.stage}, the candidate failed {evidence.candidate}{control}.")
    if status.models:
        say(status.models.summary)
    if without_label := evidence.candidate_without_label + evidence.control_without_label:
        say(f"Another {plural(without_label, 'conversation')} had no label.")
    if evidence.signals and evidence.control_conversations:
        say("\n  ".join(["Signals:", *map(str, evidence.signals)]))
    if (shadow := status.shadow) and shadow.requests:
        known = shadow.candidate_cost is not None and shadow.control_cost is not None
        cost = f" It cost {shadow.candidate_cost:.4g}, and the control {shadow.control_cost:.4g}." if known else ""
        say(
            f"Of {shadow.requests:,} copied requests, the candidate made the control's calls in "
            f"{shadow.same_calls:,} and gave its answer in {shadow.same_answer:,}.{cost}"
        )
    if status.left_behind:
        say(f"Left behind, which a rollback cannot undo: {status.left_behind_in_all:,}", style="yellow")
        left = ([e.outcome, e.what, e.action, e.owner, clock_time(e.deadline)] for e in status.left_behind[:LISTED])
        out.print(table("outcome", "what", "to do", "owner", "by", rows=left))
    if detail.wanted:
        rows = ([text(clock_time(e.at), "dim"), e.what, f"{e.weight}%", e.by, e.reason] for e in status.decisions)
        out.print(table("when", "what", "weight", "by", "why", rows=rows))
    if cause and cause.run:
        next_command(f"seatrial show {cause.run}")
    if status.left_behind:
        next_command(f"seatrial rollout settle {status.id}", "Once those are dealt with")
    if status.banned:
        next_command(
            f"seatrial rollout lift {status.candidate} --reason ...", f"Only if {status.candidate} is not at fault"
        )
    if status.state == "awaiting_approval":
        next_command(f"seatrial rollout promote {status.id} --from-weight {status.weight} --reason ...")
