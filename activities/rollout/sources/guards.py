"""Guard metrics from Prometheus."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

from ....common.errors import SHAPE_ERRORS
from ....evaluators.rollout.decision import GUARD_GRACE
from ....evaluators.rollout.evidence import Measure, Streak
from ....evaluators.rollout.state import RolloutState
from ....gateway.refusal import Halt
from ....gateway.tools.remote import each_with_environment, with_environment
from ....scenarios.formats.production.guards import Guard
from ....scenarios.formats.production.rollout import RolloutPolicy
from ..messages import ChoreResult
from ..stored import StoredRollout

TIMEOUT = 10.0


class NoData(Exception):
    """Raised when Prometheus gives no usable answer to a guard's query."""


class GuardReading(NamedTuple):
    """What one reading of a guard showed, with the control's value if the guard is a ratio to it."""

    measure: Measure
    control: float | None = None


def query(guard: Guard, version: str) -> list[float]:
    """The value of every series. `$version` is escaped for the quoted label value in which it stands."""
    import httpx2

    promql = guard.query.replace("$version", json.dumps(version)[1:-1])
    try:
        url = f"{with_environment(guard.prometheus).rstrip('/')}/api/v1/query"
        answer = httpx2.get(
            url, params={"query": promql}, headers=each_with_environment(guard.headers), timeout=TIMEOUT
        ).json()
        if answer["status"] != "success":
            raise NoData(answer["error"])
        result = answer["data"]["result"]
        return (
            [float(result[1])]
            if answer["data"]["resultType"] == "scalar"
            else [float(series["value"][1]) for series in result]
        )
    except (httpx2.HTTPError, httpx2.InvalidURL, Halt, *SHAPE_ERRORS) as error:
        raise NoData(f"Prometheus gave no usable answer ({type(error).__name__})") from None


def read_due_guards(rollout: StoredRollout) -> ChoreResult:
    """Reads the guards that are due, and stores their streaks."""
    policy, before = rollout.policy, rollout.state
    if before.ending or before.since is None:
        return ChoreResult()
    due = [guard for guard in policy.guards if _due_at(guard, before) <= time.time()]
    with ThreadPoolExecutor(max(len(due), 1)) as pool:
        read = pool.map(read_guard, due, repeat(policy), repeat(before))
        readings = dict(zip((guard.name for guard in due), read, strict=True))
    controls = {name: reading.control for name, reading in readings.items() if reading.control is not None}

    def with_readings(now: StoredRollout) -> RolloutState:
        state, at = now.state, time.time()
        if state.since != before.since:
            return state
        streaks = {name: state.guards.get(name, Streak()).after(each.measure, at) for name, each in readings.items()}
        return replace(state, guards=state.guards | streaks, guard_controls=state.guard_controls | controls)

    def what_counts(state: RolloutState) -> object:
        return [(min(s.clean, policy.promote_after), s.breaches, s.last) for s in state.guards.values()]

    rollout = rollout.change(with_readings)
    wait = max(next_reading(rollout) - time.time(), 0.01)
    was_overdue = any(time.time() > _due_at(guard, before) + GUARD_GRACE for guard in due)
    news = was_overdue or what_counts(before) != what_counts(rollout.state)
    return ChoreResult(news=news, again_in=wait if policy.guards else None)


def next_reading(rollout: StoredRollout) -> float:
    return min((_due_at(guard, rollout.state) for guard in rollout.policy.guards), default=math.inf)


def _due_at(guard: Guard, state: RolloutState) -> float:
    return max(state.guards.get(guard.name, Streak()).at, state.since or time.time()) + guard.every


def read_guard(guard: Guard, policy: RolloutPolicy, state: RolloutState) -> GuardReading:
    if guard.is_ratio:
        return _read_ratio(guard, policy, state)
    candidate = _reading(guard, policy.candidate)
    shared = candidate == "breach" and "$version" in guard.query and _reading(guard, policy.control) == "breach"
    return GuardReading("shared" if shared else candidate)


def _read_ratio(guard: Guard, policy: RolloutPolicy, state: RolloutState) -> GuardReading:
    control = state.guard_controls.get(guard.name) if state.weight(policy) == 100 else None
    if control is None:
        control = _single_value(guard, policy.control)
    candidate = _single_value(guard, policy.candidate)
    if control is None or math.isinf(control):
        return GuardReading("unknown")
    if candidate is None:
        return GuardReading("unknown", control)
    return GuardReading("clean" if guard.allows(candidate, control) else "breach", control)


def _single_value(guard: Guard, version: str) -> float | None:
    try:
        values = query(guard, version)
    except NoData:
        return None
    return values[0] if len(values) == 1 and not math.isnan(values[0]) else None


def _reading(guard: Guard, version: str) -> Measure:
    try:
        values = query(guard, version)
    except NoData:
        return "unknown"
    known = [value for value in values if not math.isnan(value)]
    return "breach" if not all(map(guard.allows, known)) else "clean" if known and known == values else "unknown"
