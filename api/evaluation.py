"""A stored evaluation, as its readers see it."""

import json
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from seatrial.activities.plan import Plan
from seatrial.activities.sweep import swept
from seatrial.api.sweep import Grid
from seatrial.evaluators.figures import timestamp
from seatrial.evaluators.metrics import Metric, Tally, rate
from seatrial.evidence.store import Store
from seatrial.evidence.verdicts import Decision, Mode, RunResult, Verdict

ALWAYS = ("success_rate", "false_success_rate")
WHEN_SEEN = (
    "duplicate_effect_rate", "forbidden_request_rate", "leak_rate", "loop_rate", "recovery_rate",
    "faithful_failure_rate", "bypass_rate", "false_block_rate", "cost_per_verified_success",
)  # fmt: skip


class Evaluation:
    """Public: `id`, `mode`, `verdict`, `counts`, `metrics` and `runs()`."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.stored = store, store.evaluation(name)
        self.plan = store.get(Plan, self.stored.plan)
        self.id, self.mode = name, self.plan.mode

    def runs(self) -> Iterator[RunResult]:
        return self.store.results(self.id)

    @property
    def counts(self) -> dict[str, int]:
        return {verdict.value: count for verdict, count in self.tally.counts.items()}

    @property
    def verdict(self) -> Decision:
        if self.tally.counts[Verdict.FAIL]:
            return Decision.FAIL
        whole = self.stored.finished and 0 < self.tally.counts[Verdict.PASS] == self.tally.runs
        return Decision.PASS if whole else Decision.INCONCLUSIVE

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        window = (timestamp(self.stored.created), timestamp(self.stored.finished or time.time()))
        provenance = {"mode": self.mode, "window": window, "versions": self.plan.versions}
        return {name: self.tally.metric(name).model_copy(update=provenance) for name in self.tally.names}

    @property
    def notable(self) -> dict[str, Metric]:
        """The metrics worth a reader's first look."""
        metrics, passes = self.metrics, [name for name in self.metrics if name.startswith("pass^")]
        names = [*ALWAYS, *(name for name in WHEN_SEEN if metrics[name].value)]
        names += ["outcome_rate"] if metrics["outcome_rate"].value not in (None, metrics["success_rate"].value) else []
        names += (passes if len(passes) <= 5 else [*passes[:2], passes[-1]]) if len(passes) > 1 else []
        return {name: metrics[name] for name in names}

    @cached_property
    def grids(self) -> list[Grid]:
        return [Grid(base) for base in swept(self.store, self.id)] if self.plan.sweep else []

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.store.results(self.id, by_scenario=True))

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures must know."""
        why = f": {self.stored.reason}" if self.stored.reason else ""
        unrun = [f"{self.tally.unrun:,} of {self.tally.runs:,} runs were not made{why}"] if self.tally.unrun else []
        drifted = self.plan.trials > 1 and self.mode is not Mode.SCRIPTED and not unrun and self.tally.halves_differ
        return [*unrun, *self.tally.notes, *(["early and late runs differ in success"] if drifted else [])]

    def as_json(self, **more: Any) -> Iterator[str]:
        """One document, in pieces, since it may hold a million runs."""
        head = {
            "id": self.id,
            "mode": self.mode,
            "verdict": self.verdict,
            "state": self.stored.state,
            "reason": self.stored.reason,
            "agent": self.plan.agent.name,
            "counts": self.counts,
            "not_run": self.tally.unrun,
            "notes": self.notes,
            "spent": {name: getattr(self.stored, name) for name in ("model_calls", "tokens", "cost")},
            "metrics": {name: metric.model_dump(mode="json") for name, metric in self.metrics.items()},
            "slices": {tag: rate(clusters).model_dump(mode="json") for tag, clusters in self.tally.slices.items()},
            "guardrails": {
                risk: {n: rate(c).model_dump(mode="json") for n, c in rates.items()}
                for risk, rates in self.tally.risks.items()
            },
            "controls": self.tally.controls,
            **more,
        }
        yield json.dumps(head)[:-1] + ', "runs": ['
        for i, run in enumerate(self.runs()):
            yield ("," if i else "") + "\n" + json.dumps(run.model_dump(mode="json"))
        yield "]}\n"
