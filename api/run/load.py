"""From a load test's file to a stored evaluation."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from ...activities.load.stages import LoadPlan
from ...activities.plan import EvaluationTemplate, store_cases
from ...activities.plugins import fault_plugins
from ...common.errors import BadInput
from ...common.inputs.declared import unknown_name
from ...common.inputs.documents import Place, locate, read_document
from ...common.inputs.tables import read_table
from ...common.inputs.validation import load
from ...evidence.store.evaluations import Store
from ...evidence.verdicts import Mode
from ...gateway.faults import FaultEffect
from ...scenarios.formats.config import load_config
from ...scenarios.formats.load import LoadTest
from ...scenarios.formats.scenario import Case
from .planning import plan_evaluation
from .selection import selected


def load_cases(path: Path) -> tuple[LoadTest, list[tuple[Case, float]]]:
    """Returns a load test and its weighted cases.

    A path's weight is shared among its scenarios, by their own weights.
    """
    test, config, mix = load(LoadTest, path), load_config(Path.cwd()), []
    for part in test.mix:
        beside = path.parent / part.path
        cases = selected([beside if beside.exists() else part.path], test.options, config)
        total = sum(case.scenario.weight or 1 for case in cases)
        mix += [(case, part.weight * (case.scenario.weight or 1) / total) for case in cases]
    for place, problem in _problems_in(test, [case for case, _ in mix]):
        raise BadInput(f"{locate([read_document(path)], place)}: {problem}")
    return test, mix


def _problems_in(test: LoadTest, cases: list[Case]) -> Iterator[tuple[Place, str]]:
    tools = {tool for case in cases for tool in case.world.tools}
    for i, fault in enumerate(test.faults):
        if fault.tool and fault.tool not in tools:
            yield ["faults", i, "tool"], unknown_name("tool", fault.tool, tools)
    if not test.shared_world:
        return
    if any(case.world.real for case in cases):
        yield ["shared_world"], "a real world is shared by leaving `clone` out of its source"
    faults = [*test.faults, *(fault for case in cases for fault in case.scenario.faults)]
    starts_differ = any(case.state != cases[0].state for case in cases)
    if starts_differ or any(f.effect is FaultEffect.CHANGE for f in faults):
        yield ["shared_world"], "runs that share a world must start from one state, with no `change` fault"


def plan_load(store: Store, path: Path, given: dict[str, object]) -> tuple[LoadTest, EvaluationTemplate]:
    (test, mix), config = load_cases(path), load_config(Path.cwd())
    options = config.defaults.overridden(test.options.model_dump(exclude_unset=True)).overridden(given)
    plan = plan_evaluation([case for case, _ in mix], options.model_copy(update={"sweep": None}), config)
    replayed = arrival_times(path.parent / test.replay) if test.replay else ()
    weights = {store_cases(store, [case])[case.scenario.id]: weight for case, weight in mix}
    document = store.put(LoadPlan(test=test, mix=weights, replayed=replayed))
    changes = {
        "load": document,
        "plugins": plan.plugins | fault_plugins(test.faults),
        "runs": 0,
        "mode": Mode.OVERHEAD if plan.mode is Mode.SCRIPTED else plan.mode,
    }
    return test, EvaluationTemplate(plan=plan.model_copy(update=changes), scenarios=())


def arrival_times(path: Path) -> tuple[float, ...]:
    """The first column of a table, in seconds or as dates, counted from the earliest."""
    rows = read_table(path)
    cells = [(1, next(iter(rows[0][1]))), *((line, next(iter(row.values()))) for line, row in rows)] if rows else []
    times = []
    for i, (line, cell) in enumerate(cells):
        try:
            times.append(
                float(cell) if re.fullmatch(r"\d+(\.\d*)?", cell) else datetime.fromisoformat(cell).timestamp()
            )
        except ValueError:
            if i:
                raise BadInput(
                    f"{path}:{line}: {cell!r} is neither seconds nor a time like 2027-03-01T09:00:00"
                ) from None
    if len(set(times)) < 2:
        raise BadInput(f"{path}: it needs at least two arrivals at different times")
    earliest = min(times)
    return tuple(sorted(time - earliest for time in times))
