"""Plays a repair scenario's script, to show that what the agent did fails it."""

import asyncio
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ...activities.connections import Connections
from ...activities.models.metering import Meter
from ...activities.plan import EvaluationTemplate
from ...activities.run.execution import RunExecution
from ...agent.providers import Providers
from ...evaluators.run.judge import judge_scenario
from ...evidence.record import RunRecord
from ...evidence.store.evaluations import RunId, Store
from ...evidence.store.runlog import RunLog
from ...evidence.store.spend import Budget
from ...evidence.verdicts import RunResult
from ...scenarios.formats.config import Config, Options
from ...scenarios.formats.scenario import Case
from ..run.planning import plan_evaluation
from ..run.running import IN_PROCESS


def scripted_result(case: Case, *, with_checks: bool) -> RunResult:
    """Plays and judges a script in a store that is then thrown away. It asks no model, and exports nothing."""
    expect = case.scenario.expect
    without_models = {
        "rubric": None,
        "confirm": tuple(rule for rule in expect.confirm if not rule.judge),
        "claims": tuple(claim for claim in expect.claims if claim.says),
        "checks": expect.checks if with_checks else (),
        # These may have been its only expectations, and a scenario needs one.
        "stagnation_after": expect.stagnation_after or case.limits.calls + 1,
    }
    scenario = case.scenario.model_copy(update={"expect": expect.model_copy(update=without_models)})
    with TemporaryDirectory() as home:
        store = Store(Path(home), scratch=True)
        try:
            return asyncio.run(_played(store, replace(case, scenario=scenario)))
        finally:
            store.engine.dispose()


async def _played(store: Store, case: Case) -> RunResult:
    plan = plan_evaluation([case], Options(), Config())
    run = RunId(EvaluationTemplate.of(store, plan, [case]).create(store, "proof", IN_PROCESS).id, 1)
    log = RunLog.claim(store, run)
    assert log is not None, "nothing else works on a scratch store"
    async with Connections() as connections:
        await RunExecution(log, Meter(plan, Budget(store, run.evaluation, plan.caps), Providers()), connections).play()
    return judge_scenario(RunRecord(log.events, case.setting), case.scenario, str(run), 1)
