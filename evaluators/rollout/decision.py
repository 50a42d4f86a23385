"""Advance, hold or roll back. The workflow and `rollout simulate` both decide with this."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from seatrial.evaluators.figures import span
from seatrial.evaluators.rollout import sequential
from seatrial.evaluators.rollout.evidence import StageEvidence, Streak
from seatrial.evaluators.rollout.standing import BEFORE_THE_FIRST, Standing
from seatrial.scenarios.rollout import Rollout

SKEWED = 1000.0
"""A true split reaches this in one stage of a thousand."""
PROBES, NOT_ADMITTED = "probes", "not admitted"

Gate = Callable[[], str | None]
"""Why the release gate blocks, if it does. It is asked only when nothing else stands in the way."""


def decide(policy: Rollout, standing: Standing, evidence: StageEvidence, now: float, gate: Gate) -> Standing:
    if standing.ending:
        return standing
    if standing.stage == BEFORE_THE_FIRST:
        return _admit(policy, standing, now, gate)
    if standing.since is None:
        return standing
    age, standing = now - standing.since, replace(standing, evidence=evidence)
    if against := next(_against(policy, standing), None):
        return standing.stopped(policy, against, now, faulted=True)
    alert = next(_alerts(policy, standing), None)
    lacking = next(_lacking(policy, standing, now), None) or ((blocked := gate()) and f"the gate blocks: {blocked}")
    if lacking and age > policy.inconclusive_timeout:
        overdue = f"inconclusive after {span(policy.inconclusive_timeout)}"
        if policy.on_timeout == "roll_back":
            return standing.stopped(policy, f"{overdue}: {lacking}", now)
        alert = alert or overdue
    if lacking:
        return replace(standing, reason=lacking, cleared=False, alert=alert)
    stage = policy.ladder[standing.stage]
    shown = f"no worse than the control by {policy.margin:g}" if stage.tested else "no breach (guards only)"
    reason = f"{stage} showed {shown}" + (", on probes alone" if policy.on_probes_alone else "")
    if standing.paused or stage.approval or (policy.router.external and stage.weight < 100):
        return replace(standing, reason=reason, cleared=True, alert=None)
    return standing.advanced(policy, reason, now)


def _admit(policy: Rollout, standing: Standing, now: float, gate: Gate) -> Standing:
    if standing.cleared or standing.paused:
        return standing
    if blocked := gate():
        return standing.stopped(policy, f"{NOT_ADMITTED}: {blocked}", now)
    reason = "admitted by the release gate" if policy.admission else "started without an admission gate"
    waits = policy.router.external and policy.ladder[0].weight
    return replace(standing, reason=reason, cleared=True) if waits else standing.advanced(policy, reason, now)


def _against(policy: Rollout, standing: Standing) -> Iterator[str]:
    if policy.ladder[standing.stage].tested:
        for source, harm in (
            ("traffic", standing.evidence.harm),
            (PROBES, sequential.harm(_probed(standing), policy.margin)),
        ):
            if harm >= policy.tested_stages / policy.alpha:
                yield f"{source} showed it worse than the control by more than {policy.margin:g} (harm {harm:.3g})"
    for name, streak in _streaks(policy, standing, all_of_them=True).items():
        if streak.most_breaches >= policy.roll_back_after:
            yield f"{name}: {streak.most_breaches} breaches in a row"


def _alerts(policy: Rollout, standing: Standing) -> Iterator[str]:
    if _skewed(policy, standing):
        yield f"the traffic is not split {policy.ladder[standing.stage].weight}% to the candidate"
    for name, streak in _streaks(policy, standing, all_of_them=True).items():
        if streak.last == "shared":
            yield f"{name}: the control shares the breach"
        elif streak.last == "unknown" and streak.at:
            yield f"{name}: no data"


def _lacking(policy: Rollout, standing: Standing, now: float) -> Iterator[str]:
    evidence, streaks = standing.evidence, _streaks(policy, standing, all_of_them=False)
    if standing.router_error:
        yield "the router has not confirmed the weight"
    if _skewed(policy, standing):
        yield f"the split is off: {evidence.candidate.of:,} candidate and {evidence.control.of:,} control conversations"
    if policy.ladder[standing.stage].tested:
        pairs, safe = evidence.pairs, evidence.safe
        if policy.on_probes_alone:
            pairs, safe = len(standing.probed), sequential.safe(_probed(standing), policy.margin)
        if safe < 1 / policy.alpha:
            yield f"not yet shown to be no worse: evidence {safe:.3g} of {1 / policy.alpha:.3g} after {pairs:,} pairs"
    for name, streak in streaks.items():
        if streak.clean < policy.promote_after:
            yield f"{name}: {streak.clean} of {policy.promote_after} clean in a row"
    calm_since = max(standing.since or 0, evidence.windows.last_breach, *(s.last_breach for s in streaks.values()))
    if now - calm_since < policy.cooldown:
        yield f"cooling down for {span(policy.cooldown)}"


def _streaks(policy: Rollout, standing: Standing, *, all_of_them: bool) -> dict[str, Streak]:
    """Traffic always counts against a candidate, even where it is not needed to promote one."""
    names = [*(guard.name for guard in policy.guards), *([PROBES] if policy.probes else [])]
    traffic = {"windows": standing.evidence.windows} if all_of_them or not policy.on_probes_alone else {}
    return traffic | {name: standing.guards.get(name, Streak()) for name in names}


def _skewed(policy: Rollout, standing: Standing) -> bool:
    share, evidence = policy.ladder[standing.stage].weight / 100, standing.evidence
    return 0 < share < 1 and sequential.skew(evidence.candidate.of, evidence.control.of, share) >= SKEWED


def _probed(standing: Standing) -> Counter[float]:
    """A scenario is one pair, however often it has been run."""
    return Counter(total / n for total, n in standing.probed.values())
