"""Starts, reads and steers a project's rollouts."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

from temporalio.client import Client

from ...activities.threads import in_thread
from ...common.errors import BadInput
from ...common.models import Frozen
from ...evaluators.rollout.simulation import traffic_needed
from ...evidence.store import audit_log
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.verdicts import Decision
from ...scenarios.formats.config import load_config
from ...scenarios.formats.production.rollout import RolloutPolicy
from ..client import Server, configured_server
from ..home import login_name, open_store
from ..rollout import controllers, planning, requests, steering
from ..rollout.files import in_file, in_request, load_unresolved
from ..rollout.requests import RolloutRequest
from ..rollout.status import RolloutStatus, StoredRollout, get_rollout, list_rollouts, rollout_status
from ..rollout.steering import Command
from ..route.headlines import in_view_of_their_routes
from ..temporal import connection, workers
from ..temporal.rollout_workflow import ensure_workflow
from .evaluations import RemoteEvaluations
from .releases import RemoteReleases

log = logging.getLogger("seatrial")
Watcher = Callable[[RolloutStatus], None]
"""Is told the status again and again until the rollout has ended. Without one, starting does not wait for that."""


class StartedRollout(Frozen):
    """A rollout that was asked to start, and the decision on it so far."""

    rollout: RolloutStatus
    decision: Decision
    """It is `pass` while the rollout is under way."""
    warnings: tuple[str, ...] = ()


class Rollouts(Protocol):
    """A project's rollouts, in a store or on the service."""

    poll: ClassVar[float]
    """The seconds between two reads of a status that is being watched."""

    def listed(self) -> list[RolloutStatus]: ...

    def status(
        self, name: str, weight: int | None = None, revision: str | None = None, page: int = 1
    ) -> RolloutStatus: ...

    def tell_weight(self, name: str, weight: int | None, revision: str | None) -> RolloutStatus: ...

    def steer(
        self, name: str, command: Command, reason: str | None, from_weight: int | None, seen: str | None = None
    ) -> RolloutStatus: ...

    def settle(self, name: str, outcomes: Sequence[str]) -> int: ...

    def lift(self, version: str, reason: str | None) -> None: ...

    def start(
        self, file: Path, watcher: Watcher | None, *, replace: bool, take_over: bool = False
    ) -> StartedRollout: ...


def open_rollouts(by: str | None = None) -> Rollouts:
    server, by = configured_server(), by or login_name()
    return RemoteRollouts(server, by) if server else LocalRollouts(open_store(), by)


def _advise(policy: RolloutPolicy, warnings: Sequence[str]) -> None:
    for line in (*(f"warning: {w}" for w in warnings), *(traffic_needed(policy) if policy.expected_traffic else ())):
        log.warning("%s", line)


@dataclass(frozen=True)
class LocalRollouts(Rollouts):
    """The rollouts in a store, as one person sees and steers them."""

    store: Store
    by: str
    poll = 0.3

    def listed(self) -> list[RolloutStatus]:
        return in_view_of_their_routes(self.store, list_rollouts(self.store))

    def status(self, name: str, weight: int | None = None, revision: str | None = None, page: int = 1) -> RolloutStatus:
        """The verdict is the one for a controller at this weight and revision, if those are given."""
        status = rollout_status(get_rollout(self.store, name), told=weight, revision=revision, page=page)
        return in_view_of_their_routes(self.store, [status])[0]

    def tell_weight(self, name: str, weight: int | None, revision: str | None) -> RolloutStatus:
        return self.record_weight(name, weight, revision, by=None)

    def record_weight(self, name: str, weight: int | None, revision: str | None, by: str | None) -> RolloutStatus:
        """Takes a controller's word for its weight. The service gives the name of the controller's token as `by`."""
        rollout = controllers.tell_weight(self.store, name, weight, revision, by)
        return rollout_status(rollout, whole=False, told=weight, revision=revision)

    def steer(
        self, name: str, command: Command, reason: str | None, from_weight: int | None, seen: str | None = None
    ) -> RolloutStatus:
        if not self._is_repeat(command):
            try:
                steering.steer(self.store, name, command, self.by, reason, from_weight, seen)
            except BadInput:
                # What stands in its way may be the change that another copy of this request has made meanwhile.
                if not audit_log.is_repeat(self.store.engine):
                    raise
        return self.status(name)

    def _is_repeat(self, command: Command) -> bool:
        """An abort goes on without the database, since it can take the traffic away all the same."""
        try:
            return audit_log.is_repeat(self.store.engine)
        except DatabaseError:
            if command != "abort":
                raise
            return False

    def lift(self, version: str, reason: str | None) -> None:
        if not audit_log.is_repeat(self.store.engine):
            steering.lift(self.store, version, self.by, reason)

    def settle(self, name: str, outcomes: Sequence[str]) -> int:
        return 0 if audit_log.is_repeat(self.store.engine) else steering.settle(self.store, name, outcomes, self.by)

    def start(self, file: Path, watcher: Watcher | None, *, replace: bool, take_over: bool = False) -> StartedRollout:
        """With a watcher, this process is the rollout's worker."""
        plan = planning.plan_rollout(store := self.store, file)
        _advise(plan.policy, list(planning.warnings_for(store, plan)))

        async def see_through() -> StoredRollout:
            if watcher is None:
                await connection.require_worker(store)
            async with connection.connected(store) as client:
                rollout = await in_thread(
                    partial(steering.begin, store, plan, in_file(file), self.by, replace=replace, take_over=take_over)
                )
                if not rollout.settled:
                    if watcher:
                        await connection.end_if_abandoned(client, store.rollout_queue, [rollout.workflow_id])
                    await ensure_workflow(client, rollout, anew=replace)
                if watcher is None:
                    await steering.wait_until_admitted(rollout)
                    return rollout
                async with workers.rollout_worker(client, store):
                    while not (status := await in_thread(self.status, rollout.id)).settled:
                        watcher(status)
                        await asyncio.sleep(self.poll)
                    watcher(status)
                    await steering.wait_until_finalized(client, rollout)
            return rollout

        return _started(asyncio.run(see_through()))

    async def start_requested(self, client: Client, request: RolloutRequest, *, operator: bool) -> StartedRollout:
        """Starts a rollout for the service's own workers, and waits for its admission."""

        def begin() -> tuple[StoredRollout, bool, tuple[str, ...]]:
            if audit_log.is_repeat(self.store.engine):
                return get_rollout(self.store, str(request.rollout.get("id"))), False, ()
            plan = requests.plan_request(self.store, request)
            warnings = tuple(planning.warnings_for(self.store, plan))
            rollout = steering.begin(
                self.store,
                plan,
                in_request,
                self.by,
                replace=request.replace,
                take_over=request.take_over,
                operator=operator,
            )
            return rollout, request.replace, warnings

        rollout, anew, warnings = await in_thread(begin)
        if not rollout.settled:
            await ensure_workflow(client, rollout, anew=anew)
        await steering.wait_until_admitted(rollout)
        return await in_thread(_started, rollout, warnings)


def _started(rollout: StoredRollout, warnings: tuple[str, ...] = ()) -> StartedRollout:
    rollout = rollout.fresh()
    return StartedRollout(rollout=rollout_status(rollout), decision=steering.decision_on(rollout), warnings=warnings)


@dataclass(frozen=True)
class RemoteRollouts(Rollouts):
    """The rollouts of the token's project on the service."""

    server: Server
    by: str
    poll = 1.0

    def listed(self) -> list[RolloutStatus]:
        return self.server.get(dict[str, list[RolloutStatus]], "rollouts")["rollouts"]

    def status(self, name: str, weight: int | None = None, revision: str | None = None, page: int = 1) -> RolloutStatus:
        return self.server.get(RolloutStatus, "rollouts", name, weight=weight, revision=revision, page=page)

    def tell_weight(self, name: str, weight: int | None, revision: str | None) -> RolloutStatus:
        body = {"weight": weight, "revision": revision}
        return self.server.post(RolloutStatus, "rollouts", name, "weight", body=body)

    def steer(
        self, name: str, command: Command, reason: str | None, from_weight: int | None, seen: str | None = None
    ) -> RolloutStatus:
        body = {"by": self.by, "reason": reason, "from_weight": from_weight}
        if seen is not None:
            body["seen"] = seen
        return self.server.post(RolloutStatus, "rollouts", name, command, body=body)

    def settle(self, name: str, outcomes: Sequence[str]) -> int:
        body = {"by": self.by, "outcomes": outcomes}
        return self.server.post(dict[str, int], "rollouts", name, "settle", body=body)["settled"]

    def lift(self, version: str, reason: str | None) -> None:
        self.server.post(dict[str, str], "bans", "lift", body={"version": version, "by": self.by, "reason": reason})

    def start(self, file: Path, watcher: Watcher | None, *, replace: bool, take_over: bool = False) -> StartedRollout:
        policy, body = self._request(file)
        body, key = body | {"replace": replace, "take_over": take_over, "by": self.by}, secrets.token_hex(16)
        started = self.server.post(StartedRollout, "rollouts", body=body, key=key)
        _advise(policy, started.warnings)
        if watcher is None:
            return started
        while not (status := self.status(policy.id)).settled:
            watcher(status)
            time.sleep(self.poll)
        watcher(status)
        # The same request again changes nothing, and gives the decision as it is now.
        return self.server.post(StartedRollout, "rollouts", body=body, key=key)

    def _request(self, file: Path) -> tuple[RolloutPolicy, dict[str, object]]:
        (policy, parts), directory = load_unresolved(file), file.resolve().parent
        written = requests.as_sent(policy, parts, in_file(file))
        sources = planning.admission_sources(policy, directory, RemoteReleases(self.server, self.by).stored_id)
        if sources:
            made, config = RemoteEvaluations(self.server, self.by).status(sources.evaluation), load_config(Path.cwd())
            planning.check_evaluated(policy, made.id, made.agent, made.agent_version, config, config.agents)
            written["admission"] |= {"evaluation": sources.evaluation, "baseline": sources.baseline}
        files = {"profile": sources and sources.profile, "rules": planning.rules_of(policy, directory)}
        contents = {k: f.model_dump(mode="json", by_alias=True, exclude_unset=True) for k, f in files.items() if f}
        return policy, {"rollout": written, **contents}
