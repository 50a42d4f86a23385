"""Move a failure through its states. Each step takes its evidence, and checks it."""

import shlex
import time
from collections.abc import Sequence
from typing import Any, cast, get_args

from ...activities.plan import SCRIPT
from ...activities.rollout.sources.rounds import prefix
from ...activities.rollout.stored import StoredRollout
from ...common.errors import BadInput
from ...common.inputs.declared import unknown_name
from ...evaluators.feedback.failures import blocking, has_lapsed, is_open
from ...evidence.failures import KnownFailure, Priority, Sighting, source_of
from ...evidence.findings import Code, Layer
from ...evidence.secrets.redaction import Redactor
from ...evidence.store import failures
from ...evidence.store.evaluations import Store
from ...evidence.store.integrity import find_tampering
from ...evidence.store.rollout import outcomes
from ...evidence.verdicts import Decision, RunResult, Verdict
from ..results.tones import Tone
from ..run.evaluation import Evaluation
from .waivers import WAIVERS, propose_lowering, refuse_if_changed, why_triage_ends_waiver

NEXT = {
    "observed": "seatrial failures triage {id} --severity P1 --owner NAME",
    "triaged": (
        "seatrial failures scenario {id}; run it on the old version; seatrial failures advance {id} --evaluation ID"
    ),
    "reproduced": "run its scenario on the fix; seatrial failures advance {id} --evaluation ID",
    "fixed": "gate an evaluation of the fix; seatrial failures advance {id} --evaluation ID",
    "gate_passed": "roll the fix out; seatrial failures advance {id} --rollout ID",
    "canary": "once the rollout is promoted, its owner runs: seatrial failures close {id}",
}
AFTER_A_LAPSE = "seatrial failures triage {id} to take it up, or seatrial failures wont-fix {id} to set it aside again"
TONES: dict[str, Tone] = {"closed": "good", "canary": "active", "reopened": "bad"}


class CountedFailure(KnownFailure):
    """A failure, with how often and where it was seen, and what it means for releases now."""

    count: int
    in_production: bool = False
    blocks_releases: bool = False
    """For a P1, those whose profile has no `scope`, or one that shares a tag with it."""
    lapsed: bool = False
    """Whether it is a won't-fix that no longer holds."""
    headline: str = ""
    """Its state in words, which tell a won't-fix that has lapsed from one that holds."""
    tone: Tone = "plain"
    needs_a_person: str | None = None


def list_failures(store: Store) -> list[CountedFailure]:
    """Returns what blocks releases first, then what is open and was seen in production, and then the gravest."""
    live, counted, now = failures.seen_in_production(store), failures.listed(store), time.time()
    blockers = {each.id for each in blocking([each for each, _ in counted], (), now)}
    found = []
    for failure, count in counted:
        blocks = failure.id in blockers
        headline, tone = _headline(failure, now)
        found.append(
            CountedFailure(
                **dict(failure),
                count=count,
                in_production=failure.id in live,
                blocks_releases=blocks,
                lapsed=has_lapsed(failure, now),
                headline=headline,
                tone="bad" if blocks else tone,
                needs_a_person=_needs_a_person(failure, now, blocks=blocks),
            )
        )
    return sorted(found, key=lambda each: (not each.blocks_releases, not is_open(each, now), not each.in_production))


def _headline(failure: KnownFailure, now: float) -> tuple[str, Tone]:
    if has_lapsed(failure, now):
        return "won't-fix lapsed", "doubt"
    if failure.state == "wont_fix":
        return "won't fix", "plain"
    return failure.state.replace("_", " "), TONES.get(failure.state, "plain")


def _needs_a_person(failure: KnownFailure, now: float, *, blocks: bool) -> str | None:
    if failure.proposal:
        return f"{failure.proposal.by} proposed to {failure.proposal.what}. Somebody else must approve or decline."
    if has_lapsed(failure, now):
        return "Its won't-fix has lapsed. Take it up, or set it aside again."
    if blocks:
        return f"This {failure.severity} blocks releases. Fix it, or set it aside."
    return None


def get_failure(store: Store, name: str) -> tuple[KnownFailure, list[Sighting]]:
    return failures.get(store, name), failures.sightings(store, name)


def next_step(failure: KnownFailure) -> str:
    if failure.proposal:
        who, what = failure.proposal.by, failure.proposal.what
        return f"to {what}, somebody other than {who} runs: seatrial failures approve {failure.id}"
    if has_lapsed(failure, time.time()):
        return AFTER_A_LAPSE.format(id=failure.id)
    return NEXT.get("triaged" if failure.state == "reopened" else failure.state, "").format(id=failure.id)


def triage(
    store: Store,
    name: str,
    by: str,
    severity: str,
    owner: str,
    layers: Sequence[str],
    seen: int | None = None,
    *,
    take_up: bool = False,
) -> KnownFailure:
    for what, given, valid in (("severity", [severity.upper()], Priority), ("layer", layers, Layer)):
        if wrong := [word for word in given if word not in get_args(valid)]:
            raise BadInput(unknown_name(what, wrong[0], get_args(valid)))
    if not owner.strip():
        raise BadInput("a failure needs an owner")
    priority = cast("Priority", severity.upper())

    def triaged(failure: KnownFailure) -> KnownFailure:
        refuse_if_changed(failure, seen)
        changes: dict[str, Any] = {"owner": owner.strip(), "layers": layers or failure.layers}
        if failure.severity == "P0" and priority != "P0":
            proposal = changes["proposal"] = propose_lowering(by, priority)
            evidence = f"P0, owned by {owner}; proposed to {proposal.what}"
        else:
            changes["severity"] = priority
            evidence = f"{priority}, owned by {owner}"
        if why := why_triage_ends_waiver(failure, priority, take_up=take_up):
            evidence += f"; that ends its {WAIVERS[failure.state]}, since {why}"
        state = "triaged" if why or failure.state == "observed" else failure.state
        return failure.moved(state, by, evidence, **changes)

    return failures.change(store, name, triaged, by)


def advance_by_evaluation(name: str, by: str, evaluation: Evaluation) -> KnownFailure:
    store, version = evaluation.store, evaluation.plan.agent.digest
    if problem := next(
        find_tampering(store, evaluation.id),
        None if evaluation.stored.finished else f"{evaluation.id} has not finished",
    ):
        raise BadInput(problem)

    def advanced(failure: KnownFailure) -> KnownFailure:
        if failure.state in ("triaged", "reopened"):
            return _reproduced(failure, by, evaluation)
        if failure.state not in ("reproduced", "fixed"):
            raise _stuck(failure, "no evaluation moves it on")
        fixed = failure if failure.fixed_in == version else _fixed(failure, by, evaluation)
        latest = evaluation.scorecard
        if latest and latest.decision is Decision.PASS:
            return fixed.moved("gate_passed", by, f"{evaluation.id} passed its gate")
        if fixed is failure:
            raise _stuck(failure, f"{evaluation.id} has not passed a gate")
        return fixed

    return failures.change(store, name, advanced, by)


def _reproduced(failure: KnownFailure, by: str, evaluation: Evaluation) -> KnownFailure:
    def shows_it(run: RunResult) -> bool:
        if failure.symptom == Code.BLIND_RESEND:
            # In a world the state shows what the second try did.
            return run.has(Code.BLIND_RESEND, Code.DUPLICATE_EFFECT)
        return run.has(Code(failure.symptom)) if failure.symptom in list(Code) else run.verdict is Verdict.FAIL

    showing = {run.scenario: content for run, content in _repairs(failure, evaluation) if shows_it(run)}
    if not showing:
        raise _stuck(failure, f"no scenario tagged {failure.tag} fails with {failure.symptom} in {evaluation.id}")
    broken = tuple(dict.fromkeys((*failure.broken_in, evaluation.plan.agent.digest)))
    return failure.moved(
        "reproduced", by, f"{', '.join(showing)} fails in {evaluation.id}", reproduced_by=showing, broken_in=broken
    )


def _fixed(failure: KnownFailure, by: str, evaluation: Evaluation) -> KnownFailure:
    agent, repairs = evaluation.plan.agent, _repairs(failure, evaluation)
    if agent.form == SCRIPT or agent.digest in failure.broken_in:
        raise _stuck(failure, f"{agent.name} is a version that has it; a fix changes the manifest")
    for scenario, content in failure.reproduced_by.items():
        trials = [(run.verdict, same) for run, same in repairs if run.scenario == scenario]
        if set(trials) != {(Verdict.PASS, content)}:
            raise _stuck(failure, f"{scenario}, unchanged, must pass every trial in {evaluation.id}")
    return failure.moved("fixed", by, f"it passes on {agent.name} in {evaluation.id}", fixed_in=agent.digest)


def _repairs(failure: KnownFailure, evaluation: Evaluation) -> list[tuple[RunResult, str]]:
    """Returns the runs tagged for this failure, each with a digest of its scenario."""
    digests = evaluation.repairs
    return [
        (run, digests[run.scenario]) for run in evaluation.runs() if failure.tag in run.tags and run.scenario in digests
    ]


def advance_by_rollout(store: Store, name: str, by: str, rollout_id: str) -> KnownFailure:
    rollout = StoredRollout.get(store, rollout_id)

    def in_canary(failure: KnownFailure) -> KnownFailure:
        admitting = rollout.plan.admitting
        if failure.state not in ("gate_passed", "canary"):
            raise _stuck(failure, "no rollout moves it on")
        if admitting is None or admitting.agent != failure.fixed_in:
            raise _stuck(failure, f"{rollout.id} was not admitted by an evaluation of the fix")
        if not rollout.state.weight(rollout.policy):
            raise _stuck(failure, f"{rollout.id} gives the fix no traffic, and a rollback closes nothing")
        return failure.moved("canary", by, f"the fix is in {rollout.id}", rollout=rollout.id)

    return failures.change(store, name, in_canary, by)


def close(store: Store, name: str, by: str, team: str | None = None) -> KnownFailure:
    """Closes a failure as its owner, or for the team that owns it. The history says who spoke for the team."""

    def closed(failure: KnownFailure) -> KnownFailure:
        if failure.state != "canary" or failure.rollout is None:
            raise _stuck(failure, "only a finished canary of its fix closes it, and a rollback closes nothing")
        rollout = StoredRollout.get(store, failure.rollout)
        admitting = rollout.plan.admitting
        if rollout.state.ending != "promoted" or not admitting or admitting.agent != failure.fixed_in:
            raise _stuck(failure, f"{rollout.id} has not promoted the fix")
        unsettled = _rollout_with_unknown_effects(store, name, rollout.id)
        if unsettled:
            advice = f"reconcile them, then: seatrial rollout settle {unsettled}"
            raise _stuck(failure, f"{unsettled} left unknown effects; {advice}")
        if not _is_owner(store, failure, team or by):
            for_a_team = f"if that is your team, add --for {shlex.quote(failure.owner or '')}"
            raise _stuck(failure, f"only its owner, {failure.owner}, closes it; {for_a_team}")
        on_behalf = f"; closed for {team}" if team else ""
        return failure.moved("closed", by, f"{rollout.id} was promoted{on_behalf}")

    return failures.change(store, name, closed, by)


def _rollout_with_unknown_effects(store: Store, failure: str, of_the_fix: str) -> str | None:
    """Looks in the rollout of a failure's fix, and in those where the failure was seen."""
    places = {source_of(seen.place) for seen in failures.sightings(store, failure)}
    for rollout in StoredRollout.all(store):
        was_seen_in_it = rollout.id in places or any(place.startswith(f"{prefix(rollout)}.") for place in places)
        if rollout.id != of_the_fix and not was_seen_in_it:
            continue
        for row in outcomes.unsettled(store, rollout.id, rollout.policy.candidate):
            if "commit_unknown" in (row.effects or ""):
                return rollout.id
    return None


def _is_owner(store: Store, failure: KnownFailure, name: str) -> bool:
    """An owner such as an email address was redacted when it was stored."""
    as_stored = Redactor(store.keys).text(name.strip())
    return as_stored.casefold() == (failure.owner or "").casefold()


def _stuck(failure: KnownFailure, why: str) -> BadInput:
    return BadInput(
        f"{failure.id} stays {failure.state}: {why}" + (f"\nNext: {step}" if (step := next_step(failure)) else "")
    )
