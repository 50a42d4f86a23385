"""Plans the models that read a sample of live traces, and refuses those that could not run or have no cap."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...activities.models.reader_kinds import reader_plugins
from ...activities.plan import AUDIT, AgentVersion, Plan
from ...activities.rollout.sources.trace_models import ModelSample
from ...common.errors import BadInput
from ...common.inputs.documents import Locator
from ...evaluators.reading import rubric
from ...evaluators.release.calibration import Calibration
from ...evaluators.run import judge
from ...evidence.record import PATTERNS
from ...evidence.store.evaluations import Store
from ...evidence.store.register import entries
from ...evidence.store.spend import Caps
from ...evidence.verdicts import Mode
from ...scenarios.formats.config import NamedAgent, load_config
from ...scenarios.formats.production.traces import Traces
from ...scenarios.formats.rules import Rules
from ..run.planning import judge_model, reader

FLAG = re.compile(r"--([a-z-]+)")


def plan_sample(traces: Traces | None, rules: Rules, where: Locator) -> ModelSample | None:
    if traces is None or traces.models is None:
        if rules.needs_judge or not all(claim.says for claim in rules.claims):
            need = "a rubric, `judge: true` or a claim without `says` needs a model"
            example = "models: {sample: 0.1, reader: openai:MODEL, judge_model: openai:MODEL, max_cost: 20}"
            raise BadInput(f"{where(['traces'])}: {need}; add one, as in `{example}`")
        return None
    config, place = load_config(Path.cwd()), where(["traces", "models"])
    try:
        options = config.defaults.overridden(traces.models.model_dump(exclude={"sample"}))
        chosen_judge, chosen_reader = judge_model([rules], options, config), reader([rules], options, config)
    except BadInput as refusal:
        # These checks speak of the command line's flags, which are keys here.
        in_keys = FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", str(refusal))
        raise BadInput(f"{place}: {in_keys}") from None
    if chosen_judge is None and chosen_reader == PATTERNS:
        raise BadInput(f"{place}: no model would be asked; give a `reader`, or put a `rubric` in the rules")
    plan = Plan(
        agent=AgentVersion(name="models", declared=NamedAgent(run=AUDIT), digest=""),
        mode=Mode.PRODUCTION,
        suite="",
        evaluators=judge.VERSION,
        judge_model=chosen_judge,
        reader=chosen_reader,
        caps=Caps(tokens=options.max_tokens, cost=options.max_cost),
        prices=config.prices,
        plugins=reader_plugins(chosen_reader),
    )
    return ModelSample(share=traces.models.sample, plan=plan)


def uncalibrated(store: Store, sample: ModelSample | None, rules: Rules) -> Iterator[str]:
    """Yields a warning for each rubric on which the judge would be paid, and could fail nothing."""
    if sample is None or sample.plan.judge_model is None:
        return
    consent = rubric.CONSENT if any(rule.judge for rule in rules.confirm) else None
    for text in filter(None, (rules.rubric, consent)):
        latest = next(entries(store, Calibration, rubric.judge_id(sample.plan.judge_model, text)), None)
        if latest is None or not latest.lets_the_judge_fail_runs:
            yield f"the judge of traces is not calibrated on {text!r}, so it only warns; see `seatrial calibrate`"
