"""A rollout in the store. Its state changes only here, together with the log entry that says why."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...common.errors import BadInput, NotFound
from ...common.inputs.declared import NeededForRollback, added_field
from ...common.logs import log_event
from ...common.models import Frozen
from ...evaluators.rollout.evidence import StageEvidence
from ...evaluators.rollout.state import RolloutState
from ...evidence.secrets.redaction import Redactor
from ...evidence.store.evaluations import Store
from ...evidence.store.migrations.later_fields import keep_later_fields
from ...evidence.store.rollout import bans, news, rollouts
from ...gateway.routers.base import Split
from ...scenarios.formats.production.rollout import RolloutPolicy
from ...scenarios.formats.profile import Profile
from ...scenarios.formats.rules import Rules
from ..plan import EvaluationTemplate
from .log import CHART_POINT, SEATRIAL, DecisionEntry, logged_change
from .sources.trace_models import ModelSample

LONGEST_ECHO = 86400.0
"""How long after a rollout's end a trace is still looked at, whatever its `label_deadline`."""


class AdmissionEvidence(Frozen):
    """The evaluation, profile and baseline on which the release gate admits a candidate."""

    evaluation: str
    profile: Profile
    baseline: str | None
    agent: str
    """The digest of the version that was evaluated."""


class RolloutPlan(NeededForRollback):
    """A rollout's file with all that it refers to, as they were when the rollout started."""

    policy: RolloutPolicy
    directory: str
    admitting: AdmissionEvidence | None = None
    rules: Rules = Rules()
    probes: dict[str, EvaluationTemplate] = {}
    shadow: dict[str, EvaluationTemplate] = {}
    model_sample: ModelSample | None = added_field()
    released_on: str | None = added_field()
    """The route whose release began it."""
    watch: float | None = added_field()
    """For how long after its promotion the route may undo it by itself."""

    @property
    def split(self) -> Split:
        return self.policy.split(Path(self.directory))

    @property
    def traffic(self) -> str:
        """What the router calls the traffic. Where it goes by the rollout, all releases on a route count as one."""
        return self.policy.router.chosen.route(replace(self.split, rollout=self.released_on or self.policy.id))

    @property
    def versions(self) -> dict[str, str]:
        return {"control": self.policy.control, "candidate": self.policy.candidate}


@dataclass(frozen=True)
class StoredRollout:
    """A rollout as it was read from the store at one revision. `change` writes a new state."""

    store: Store
    id: str
    plan: RolloutPlan
    plan_digest: str
    route: str
    revision: int
    state: RolloutState
    watched: float
    """When it was last evaluated."""
    batches: int
    """How many batches of evidence it has been sent."""
    finalized: bool
    stored_state: str = field(compare=False, repr=False)
    """The state's JSON, which may hold fields of a later release."""

    @classmethod
    def get(cls, store: Store, name: str) -> "StoredRollout":
        for found in cls.all(store, name=name):
            return found
        raise NotFound(f"there is no rollout {name!r}; `seatrial rollout status` lists them")

    @classmethod
    def all(
        cls,
        store: Store,
        *,
        name: str | None = None,
        route: str | None = None,
        unfinalized: bool = False,
        limit: int | None = None,
    ) -> list["StoredRollout"]:
        """Returns the rollouts that meet all the given conditions, the newest first."""
        found = [
            cls(
                store,
                row.id,
                store.get(RolloutPlan, row.plan),
                row.plan,
                row.route,
                row.revision,
                _adapter().validate_json(row.state),
                row.watched,
                row.batches,
                row.finalized,
                row.state,
            )
            for row in rollouts.find(store, name=name, route=route, unfinalized=unfinalized, limit=limit)
            if name or (store.can_read(RolloutPlan, row.plan) if unfinalized else store.can_open(row.plan))
        ]
        _last_read(store).update({rollout.id: rollout for rollout in found})
        return found

    @classmethod
    def last_read(cls, store: Store) -> list["StoredRollout"]:
        """Returns the rollouts as this process last read them, the newest first. It does not ask the database."""
        return sorted(_last_read(store).copy().values(), key=lambda rollout: rollout.state.took_the_route, reverse=True)

    @classmethod
    def just_ended(cls, store: Store) -> list["StoredRollout"]:
        """Returns the settled rollouts of whose conversations more may still be heard."""
        now = time.time()
        recent = [cls.get(store, name) for name in rollouts.weighed_since(store, now - LONGEST_ECHO)]
        return [each for each in recent if each.settled and now < (each.state.ended or 0) + each.policy.label_deadline]

    @classmethod
    def active(cls, store: Store) -> list["StoredRollout"]:
        return [rollout for rollout in cls.unfinalized(store) if not rollout.settled]

    @classmethod
    def unfinalized(cls, store: Store) -> list["StoredRollout"]:
        """Returns the active rollouts, and those whose workflow has yet to tidy up after their end."""
        found = cls.all(store, unfinalized=True)
        names = {rollout.id for rollout in found}
        # One that another process has ended meanwhile must not be taken for open in an outage.
        for known in cls.last_read(store):
            if not known.settled and known.id not in names:
                with suppress(ValidationError):  # A later release may have replaced it.
                    cls.all(store, name=known.id)
        return found

    @classmethod
    def begin(cls, store: Store, plan: RolloutPlan, route: str, by: str, replacing: "StoredRollout | None") -> None:
        """Stores a new rollout. Raises `RouteTaken` where another one drives the route."""
        # The jump in revision fails any compare-and-set that the replaced rollout still has under way.
        revision = replacing.revision + 1_000 if replacing else 0
        now = cls.next_start(store)
        state = replacing._started_again(plan.policy.candidate, now) if replacing else RolloutState(began=now)
        entry = DecisionEntry(
            at=now,
            what="replaced" if replacing else "started",
            by=by,
            reason=f"{plan.policy.candidate} against {plan.policy.control}",
            weight=state.live_weight,
            evidence=StageEvidence(),
        )
        row = rollouts.RolloutRow(plan.policy.id, store.put(plan), route, revision, _as_json(state), now)
        rollouts.begin(store, row, entry.model_dump_json(), by, replace=replacing is not None)
        news.tell(store)

    @staticmethod
    def next_start(store: Store) -> float:
        """The time of a start also orders and names it, so it must move on even if the clock has gone back."""
        return max(time.time(), rollouts.latest_start(store) + 0.001)

    def _started_again(self, candidate: str, now: float) -> RolloutState:
        """Returns the first state of a new start under this id, which keeps what must outlast the old candidate."""
        old, old_candidate = self.state, self.policy.candidate
        waited = [old_candidate] if (old.paused or old.over_budget) and old.ending != "promoted" else []
        return RolloutState(
            began=now,
            routed=old.routed,
            replaced=tuple(dict.fromkeys([*old.replaced, old_candidate])),
            earlier_plans=old.earlier_plans | {old_candidate: self.plan_digest},
            left_to_an_operator=tuple(sorted({*old.left_to_an_operator, *waited} - {candidate})),
            restarts=old.restarts + 1,
        )

    @property
    def policy(self) -> RolloutPolicy:
        return self.plan.policy

    @property
    def settled(self) -> bool:
        """Whether it has ended, and the router has followed."""
        return _settled(self.policy, self.state)

    @property
    def workflow_id(self) -> str:
        return f"seatrial/rollout/{self.id}/{self.store.keys.sign('id')[:8]}"

    @property
    def version_left_live(self) -> str:
        """The version that has the route's traffic after this rollout, or that would have it after a rollback."""
        took_all = self.state.ending == "promoted" and not self.policy.slice.conditions
        return self.policy.candidate if took_all else self.policy.control

    @property
    def watched_until(self) -> float | None:
        """The end of the time in which its promotion may be undone by itself, if that lies ahead."""
        if self.state.ending != "promoted" or not self.plan.watch:
            return None
        until = (self.state.ended or 0) + self.plan.watch
        return until if time.time() < until else None

    @property
    def now(self) -> float:
        return self.state.time_at(time.time())

    @property
    def first_violation(self) -> bans.Ban | None:
        """The candidate's first safety violation since this start."""
        return bans.first_violation(self.store, self.id, self.state.began, self.policy.candidate)

    def ban(
        self, version: str, reason: str, outcome: str = "", run: str | None = None, conversation: str | None = None
    ) -> bans.Ban:
        """Returns a ban that goes back to this rollout. It is stored together with its cause."""
        redact = Redactor(self.store.keys).text
        is_an_earlier_one = version != self.policy.candidate and version in self.state.earlier_plans
        plan = self.state.earlier_plans[version] if is_an_earlier_one else self.plan_digest
        return bans.Ban(
            version,
            self.id,
            self.state.began,
            plan,
            redact(reason),
            outcome,
            run,
            conversation and redact(conversation),
        )

    def mark_evaluated(self, at: float) -> None:
        rollouts.mark_weighed(self.store, self.id, at)

    def mark_finalized(self) -> None:
        rollouts.mark_finalized(self.store, self.id)
        news.tell(self.store)

    def fresh(self) -> "StoredRollout":
        return self.get(self.store, self.id)

    def change(
        self, how: Callable[["StoredRollout"], RolloutState], steering: rollouts.Steering | None = None
    ) -> "StoredRollout":
        """Stores `how(rollout)` as the new state by compare-and-set, calling it again if another writer came first."""
        current, (by, _, reason) = self, steering or (SEATRIAL, "", "")
        while (new := how(current)) != current.state:
            current._require_known_keys(new)
            new, entries = logged_change(current.policy, current.state, new, by, reason, time.time())
            if stored := current._commit(new, entries, steering):
                return stored
            current = self.fresh()
        return current

    def _require_known_keys(self, new: RolloutState) -> None:
        """A key that was skipped may be a check that the candidate has yet to pass."""
        old, keys = self.state, self.plan.unknown_keys
        is_promoted = new.ending == "promoted" and old.ending != "promoted"
        if keys and (new.stage > old.stage or is_promoted or (new.cleared and not old.cleared)):
            raise BadInput(f"{self.id} can only be rolled back here: a newer Seatrial gave it the key {keys[0]!r}")

    def note(self, what: str, reason: str, by: str = SEATRIAL) -> None:
        """Logs something that does not change the state."""
        while True:
            current = self.fresh()
            weight, evidence = current.state.live_weight, current.state.evidence
            entry = DecisionEntry(at=time.time(), what=what, by=by, reason=reason, weight=weight, evidence=evidence)
            if current._commit(current.state, [entry]):
                return

    def troubled(self, part: str, trouble: str | None) -> "StoredRollout":
        """Records what is going wrong in one part of the work on this rollout, or with None that nothing is."""
        return self.change(lambda now: now.state.with_trouble(part, trouble))

    def log(self, *, after: int = -1, unannounced: bool = False) -> dict[int, DecisionEntry]:
        entries = rollouts.log(self.store, self.id, after=after, unannounced=unannounced)
        return {revision: DecisionEntry.model_validate_json(text) for revision, text in entries.items()}

    def mark_announced(self, revision: int) -> None:
        rollouts.mark_announced(self.store, self.id, revision)

    def _commit(
        self, new: RolloutState, entries: list[DecisionEntry], steering: rollouts.Steering | None = None
    ) -> "StoredRollout | None":
        redactor, notifies = Redactor(self.store.keys), self.policy.notify is not None
        understood = _as_json(_adapter().validate_json(self.stored_state))
        text = redactor.json(keep_later_fields(_as_json(new), stored=self.stored_state, understood=understood))
        revision = rollouts.compare_and_set(
            self.store,
            self.id,
            self.revision,
            text,
            [
                rollouts.LogEntry(redactor.json(e.model_dump_json()), notifies and e.what != CHART_POINT)
                for e in entries
            ],
            steering,
            release_route=_settled(self.policy, new),
            retake_route_at=None if self.state.undone else new.undone,
            banning=[self.ban(self.policy.candidate, new.reason)] if new.faulted and not self.state.faulted else [],
        )
        if revision is None:
            return None
        for entry in (entry for entry in entries if entry.what != CHART_POINT):
            facts = entry.model_dump(exclude={"at", "evidence"})
            log_event("decision", project=self.store.project, rollout=self.id, **facts)
        changed = _last_read(self.store)[self.id] = replace(self, revision=revision, state=new, stored_state=text)
        news.tell(self.store)
        return changed


@cache
def _last_read(store: Store) -> dict[str, StoredRollout]:
    return {}


def _settled(policy: RolloutPolicy, state: RolloutState) -> bool:
    return state.ending is not None and state.routed in (None, state.weight(policy)) and not state.router_error


@cache
def _adapter() -> TypeAdapter[RolloutState]:
    return TypeAdapter(RolloutState)


def _as_json(state: RolloutState) -> str:
    return _adapter().dump_json(state).decode()
