"""What the charts of a rollout and of a load test show."""

import time
from collections.abc import Iterator

from ...api.rollout.status import DecisionEntry, StoredRollout
from ...evaluators.release.load import LoadReport
from ...evaluators.rollout.evidence import StageEvidence
from .charts import Axis, Chart, Point

Stage = list[tuple[float, StageEvidence]]


def rollout_charts(rollout: StoredRollout) -> list[Chart]:
    state, margin = rollout.state, 100 * rollout.policy.margin
    log = [entry for entry in rollout.log().values() if entry.at >= state.began]
    end = max(state.ended or time.time(), log[-1].at)
    times = Axis.of_times(state.began, end)
    marks = [(entry.stage or f"{entry.weight}%", entry.at) for entry in log if entry.what == "advanced"]
    ends = [*(entry.at for entry in log[1:]), end]
    weights = [(at, entry.weight) for entry, until in zip(log, ends, strict=True) for at in (entry.at, until)]
    stages = [[(at, e) for at, e in stage if e.candidate.of and e.control.of] for stage in _stages(log, rollout, end)]
    lines = [("difference", [(at, _difference(evidence)) for at, evidence in stage]) for stage in stages if stage]
    reach = max([3 * margin, *(abs(line[-1][1]) + margin for _, line in lines)])
    return [
        Chart(
            "The candidate's traffic",
            "As the router read it back. Times are UTC.",
            times,
            Axis.of_values(0, 100, "%"),
            [("weight", weights)],
        ),
        Chart(
            "How much more often the candidate fails",
            "In percentage points, with the range that the evidence leaves open. Each stage starts afresh. It can "
            "advance once the range is under the margin, and rolls back once it is over it. Times are UTC.",
            times,
            Axis.of_values(-min(reach, 2 * margin), min(reach, 100), sign=True),
            lines,
            bands=list(map(_band, stages)),
            limits={"margin": margin},
            marks=marks,
        ),
    ]


def _stages(log: list[DecisionEntry], rollout: StoredRollout, end: float) -> Iterator[Stage]:
    """Splits the evidence by stage. An advance is logged with the evidence of the stage that it ends."""
    stage: Stage = []
    for entry in log:
        if stage and entry.evidence.candidate.of < stage[-1][1].candidate.of:
            yield stage
            stage = []
        stage.append((entry.at, entry.evidence))
        if entry.what == "advanced":
            yield stage
            stage = []
    yield [*stage, (end, rollout.state.evidence)]


def _difference(evidence: StageEvidence) -> float:
    return 100 * (evidence.candidate.failed / evidence.candidate.of - evidence.control.failed / evidence.control.of)


def _band(stage: Stage) -> list[Point]:
    known = [(at, evidence.worse_by) for at, evidence in stage if evidence.worse_by]
    return [*((at, 100 * high) for at, (_, high) in known), *((at, 100 * low) for at, (low, _) in reversed(known))]


def load_charts(report: LoadReport) -> list[Chart]:
    """Where two stages have the same load, as in a failover, the stages are drawn in their order instead."""
    loads = [result.stage.load for result in report.stages]
    by_load = len(set(loads)) == len(loads) > 1
    placed = sorted(((r.stage.load if by_load else r.number, r) for r in report.stages), key=lambda pair: pair[0])
    if by_load:
        across, caption = Axis.of_values(0, max(loads)), f"Against the load, in {report.unit}."
    else:
        across, caption = Axis(0.5, len(loads) + 0.5, {n: str(n) for n, _ in placed}), "For each stage of the table."
    knee, objectives = [("knee", report.knee)] if by_load and report.knee else [], report.objectives
    success = [(x, 100 * r.success_rate) for x, r in placed if r.success_rate is not None]
    latency = [(name, [(x, r.latency[name]) for x, r in placed if r.latency]) for name in ("p50", "p95")]
    slowest = max([objectives.latency_p95 or 0, *(seconds for _, seconds in latency[1][1])])
    return [
        Chart(
            "Runs that passed",
            caption,
            across,
            Axis.of_values(0, 100, "%"),
            [("success", success)],
            limits={"objective": 100 * objectives.success_rate},
            marks=knee,
        ),
        Chart(
            "Latency",
            caption,
            across,
            Axis.of_values(0, slowest, " s"),
            latency,
            limits={"objective": objectives.latency_p95} if objectives.latency_p95 else {},
            marks=knee,
        ),
    ]
