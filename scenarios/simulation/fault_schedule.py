"""This module picks which of a scenario's faults are due at each call. `gateway/faults.py` says where they apply."""

import random
from collections import Counter
from collections.abc import Sequence

from ...common.comparing.patterns import surely_matches
from ...common.values import Row
from ...evidence.events import FiredFault
from ...gateway.fault_kinds import FAULTS
from ...gateway.faults import Fault, FaultTarget
from ..formats.faults import AT_STEPS, FaultSpec


class FaultSchedule:
    """The faults of one run, with the call counts that decide when each is due.

    Replayed calls are counted too, so a restarted run meets the same faults.
    """

    def __init__(self, faults: Sequence[FaultSpec], seed: int) -> None:
        self._faults, self._seed = faults, seed
        self._call_counts: Counter[str | FaultTarget | None] = Counter()

    def at_call(self, tool: str, args: Row) -> list[Fault]:
        self._call_counts.update([f"tool {tool}", None])
        return [
            self._build_fault(index)
            for index, fault in enumerate(self._faults)
            if fault.target not in (*AT_STEPS, FaultTarget.STATE)
            and fault.tool in (None, tool)
            and surely_matches(fault.args, args)
            and self._due(index, self._call_counts[fault.tool and f"tool {tool}"])
        ]

    def at_step(self) -> list[Fault]:
        return self._next(*AT_STEPS)

    def at_snapshot(self) -> list[Fault]:
        return self._next(FaultTarget.STATE)

    def _next(self, *targets: FaultTarget) -> list[Fault]:
        self._call_counts[targets[0]] += 1
        nth = self._call_counts[targets[0]]
        return [
            self._build_fault(i)
            for i, fault in enumerate(self._faults)
            if fault.target in targets and self._due(i, nth)
        ]

    def _due(self, index: int, nth: int) -> bool:
        fault = self._faults[index]
        if nth < fault.from_call or (fault.call and nth not in fault.call):
            return False
        return fault.probability == 1 or random.Random(f"{self._seed} {index} {nth}").random() < fault.probability

    def _build_fault(self, index: int) -> Fault:
        f = self._faults[index]
        fired = FiredFault(index=index, label=f.label)
        return Fault(
            fired, f.target, FAULTS[f.effect], f.strikes, f.tool, f.seconds, f.text, f.data, f.concurrent_write
        )
