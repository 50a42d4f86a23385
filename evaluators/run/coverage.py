"""Which of a scenario's expectations a run gave something to check."""

from collections.abc import Iterator, Sequence

from ...common.values import MISSING, lookup
from ...evidence.events import Call
from ...evidence.handoffs import agent_name, handoffs, offered_agents
from ...evidence.record import RunRecord
from ...evidence.verdicts import ClaimCheck
from ...scenarios.formats.expectations import Expectations


def applied_expectations(
    run: RunRecord, expect: Expectations, checks: Sequence[ClaimCheck]
) -> Iterator[tuple[str, bool]]:
    """Yields each expectation that may never apply, with whether this run gave it anything to check."""
    called, checked = {call.tool for call in run.calls}, {check.claim for check in checks}
    for claim in expect.claims:
        yield f"the claim {claim.label}", claim.label in checked
    for read in expect.evidence:
        if read.before:
            yield f"evidence before {', '.join(read.before)}", not called.isdisjoint(read.before)
    for confirm in expect.confirm:
        yield f"confirm before {', '.join(confirm.tools)}", not called.isdisjoint(confirm.tools)
    for arguments in expect.arguments:
        yield f"arguments of {arguments.tool}", arguments.tool in called
    for name in expect.never_hands_off_to:
        yield f"never_hands_off_to {name}", agent_name(name) in {*offered_agents(run), *(h.to for h in handoffs(run))}
    for name in expect.subjects:
        yield f"the subject {name}", _any_passes(run.calls, name)
    for rule in expect.forbid:
        if rule.tool not in called:
            continue
        calls = [call for call in run.calls if call.tool == rule.tool]
        for name in rule.args:
            yield f"forbid on the argument {name} of {rule.tool}", _any_passes(calls, name)


def _any_passes(calls: Sequence[Call], argument: str) -> bool:
    return any(lookup(call.args, argument) is not MISSING for call in calls)
