"""From files and options to a stored evaluation. All that can be refused is refused here, before anything runs."""

import logging
import re
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from ...activities.models import local_model
from ...activities.models.metering import PROVIDER_DIALECTS
from ...activities.models.prices import no_list_price, tariff_of
from ...activities.models.reader_kinds import reader_plugins
from ...activities.plan import SCRIPT, AgentVersion, EvaluationTemplate, Plan, load_case
from ...activities.plugins import plugins_for_runs
from ...activities.run.preflight import preflight_error
from ...activities.versions import check_digests, suite_digest, tool_digests
from ...agent.accounts import unconfigured
from ...common.errors import BadInput
from ...common.formatting import some_of, timestamp
from ...common.inputs.declared import ID
from ...evaluators.run import judge
from ...evidence.record import LOCAL, PATTERNS, is_language_model
from ...evidence.store.evaluations import Store, StoredEvaluation
from ...evidence.store.spend import Caps
from ...evidence.verdicts import Mode
from ...scenarios.bundled.agents import BUNDLED_AGENTS
from ...scenarios.formats.config import Config, NamedAgent, Options, load_config
from ...scenarios.formats.expectations import Conduct
from ...scenarios.formats.scenario import Case
from ...scenarios.loader import BUNDLED, bundled_suites
from ..home import login_name
from .agents import AgentFunction, agent_version, check_fit
from .check import without_expectations
from .running import IN_PROCESS, own_queue

__all__ = ["EvaluationTemplate", "create", "evaluation_id", "templates_for"]

log = logging.getLogger("seatrial")

Runner = Literal["local", "in_process", "detached"]
"""Who does the work: this command on Temporal, this command without it, or the shared workers."""
Select = Callable[[Options, Config], list[Case]]
MAX_RUNS = 1_000_000
LIVE_CAPS = {"runs": 10_000, "model_calls": 100_000, "tokens": 50_000_000, "duration": 12 * 3600}


def templates_for(
    store: Store, select: Select, given: Sequence[dict[str, Any]], config: Config | None = None, **fixed: Any
) -> list[EvaluationTemplate]:
    """Returns a template for each set of options, applied on top of seatrial.yaml's defaults.

    Several templates share one shuffled order. `fixed` holds fields of the plan that are no options.
    """
    config = config or load_config(Path.cwd())
    options = [config.defaults.overridden(each | {"agent": None}) for each in given]
    cases = select(options[0], config)
    plans = [
        plan_evaluation(cases, chosen, config, each.get("agent"), **fixed)
        for each, chosen in zip(given, options, strict=True)
    ]
    if len({plan.mode for plan in plans}) > 1:
        raise BadInput(f"modes are never compared, and these agents are {' and '.join(plan.mode for plan in plans)}")
    return [EvaluationTemplate.of(store, plan, cases, shuffled=len(plans) > 1) for plan in plans]


def create(store: Store, template: EvaluationTemplate, name: str | None, runner: Runner, by: str | None = None) -> str:
    """Stores a new evaluation, or finds it where this is the same command again. Returns its id."""
    if runner != "detached":
        check_can_run_here(store, template)
    queue = store.shared_queue if runner == "detached" else IN_PROCESS if runner == "in_process" else own_queue()
    stored = template.create(store, evaluation_id(name, template.plan.worlds[0]), queue, by or login_name())
    return same_work(store, stored, template.plan).id


def check_can_run_here(store: Store, template: EvaluationTemplate) -> None:
    # Only a real world names variables, and any scenario shows whether the agent can be run.
    for _, document in template.scenarios if template.plan.mode is Mode.SYSTEM else template.scenarios[:1]:
        if problem := preflight_error(template.plan, load_case(store, document)):
            raise BadInput(problem)


def with_deployed(config: Config, project: str, *versions: str) -> Config:
    """Gives each version that is none of the project's agents the address that the project's pattern has for it."""
    pattern, (agents, _) = config.of_project(project).versions, runnable(config, project)
    if pattern is None:
        return config
    unknown = [version for version in versions if version not in agents]
    return config.with_agents(
        {version: NamedAgent(run=pattern.address_of(version), headers=pattern.headers) for version in unknown}
    )


def runnable(config: Config, project: str) -> tuple[set[str], set[str]]:
    """Returns the agents and the suites that a project's requests may name."""
    given = config.of_project(project)
    return {*given.agents, *BUNDLED_AGENTS}, {*given.suites, *bundled_suites()}


def evaluation_id(given: str | None, stem: str) -> str:
    if given is not None and not re.fullmatch(ID, given):
        raise BadInput(f"the id {given!r} may hold only letters, digits and . : @ + = - _, 100 at most")
    slug = "-".join(re.findall("[a-z0-9]+", stem.lower()))[:30] or "run"
    return given or f"{slug}-{secrets.token_hex(3)}"


def same_work(store: Store, stored: StoredEvaluation, plan: Plan) -> StoredEvaluation:
    if differing := store.get(Plan, stored.plan).differences(plan):
        advice = "give another --id" + ("" if stored.finished else f", or go on with: seatrial resume {stored.id}")
        raise BadInput(f"the id {stored.id!r} is taken by other work (it differs in: {some_of(differing)}); {advice}")
    if stored.finished:
        again = "Nothing is run, and these are its stored results. For new ones, give another --id."
        log.warning("note: %s already finished at %s. %s", stored.id, timestamp(stored.finished), again)
    return stored


def plan_evaluation(
    cases: Sequence[Case],
    options: Options,
    config: Config,
    given_agent: str | AgentFunction | None = None,
    *,
    replay: str | None = None,
    debug: bool = False,
    paths: tuple[str, ...] = (),
) -> Plan:
    directory = Path.cwd()
    agent = agent_version(given_agent or options.agent or _default_agent(cases), config, directory)
    if not (options.sweep or replay or debug):
        for problem in without_expectations(cases):
            raise BadInput(f"{problem}; give that, or say what is right under `expect`")
    check_fit(agent, cases, sweep=options.sweep is not None)
    if len(cases) * options.trials > MAX_RUNS:
        raise BadInput(f"{len(cases) * options.trials:,} runs are more than the limit of {MAX_RUNS:,}")
    real = _common("real and simulated worlds", [case.world.real for case in cases])
    user_model = _user_model(cases, options, agent)
    models = _paid_models(agent, user_model)
    mode = _mode(agent, models, real=real)
    if replay:
        _check_replayable(cases, options)
    else:
        for model in models:
            check_paid_for(model, options, config)
    return Plan(
        agent=agent,
        mode=Mode.RECORDED if replay else mode,
        worlds=tuple(dict.fromkeys(case.world.name for case in cases)),
        runs=len(cases) * options.trials,
        concurrency=1 if debug else _concurrency(options, mode),
        caps=caps_of(options, live=mode is not Mode.SCRIPTED and not replay),
        user_model=user_model,
        replay=replay,
        debug=debug,
        paths=paths,
        directory=str(directory),
        plugins=plugins_for_runs(cases, options.reader, sweep=options.sweep is not None),
        **how_judged(cases, options, config),
        **options.model_dump(include={"trials", "seed", "sweep", "record", "model_timeout", "allow_real_writes"}),
    )


def _default_agent(cases: Sequence[Case]) -> str:
    """Bundled scenarios without a script are played by a bundled agent, and all others by their scripts."""
    for case in cases:
        if case.scenario.script or not Path(case.world_file).is_relative_to(BUNDLED.resolve()):
            return SCRIPT
    return "careful"


def _paid_models(agent: AgentVersion, user_model: str | None) -> list[str]:
    return [name for name in (agent.declared.run, user_model) if name and name.partition(":")[0] in PROVIDER_DIALECTS]


def _mode(agent: AgentVersion, paid_models: Sequence[str], *, real: bool) -> Mode:
    if real:
        return Mode.SYSTEM
    if paid_models or agent.outside:
        return Mode.LIVE
    return Mode.SCRIPTED


def _concurrency(options: Options, mode: Mode) -> int:
    if options.concurrency:
        return options.concurrency
    return 32 if mode is Mode.SCRIPTED else 8


def _check_replayable(cases: Sequence[Case], options: Options) -> None:
    if any(case.world.kept_tools for case in cases):
        raise BadInput("an agent that keeps its tools cannot be replayed, since it would have to be kept from them")
    if options.sweep:
        raise BadInput("a replay makes no new calls, so it cannot be swept")


def how_judged(cases: Sequence[Case], options: Options, config: Config) -> dict[str, Any]:
    """Returns the fields of a plan that say what its runs are judged by."""
    expectations = [case.scenario.expect for case in cases]
    checks = check_digests(expectations)
    return {
        "suite": suite_digest(cases),
        "evaluators": judge.VERSION,
        "checks": checks,
        "tools": tool_digests(cases, checks),
        "judge_model": judge_model(expectations, options, config),
        "reader": reader(expectations, options, config),
        "own_model_reads": options.reader is None,
        "prices": config.prices,
        "self_test": _common("self-tests and other scenarios", [case.scenario.self_test is not None for case in cases]),
        "held_out": all(case.scenario.held_out for case in cases),
    }


def _common(kinds: str, values: list[bool]) -> bool:
    if len(set(values)) > 1:
        raise BadInput(f"{kinds} are never pooled: run them apart")
    return values[0]


def _user_model(cases: Sequence[Case], options: Options, agent: AgentVersion) -> str | None:
    played = next((case.scenario.id for case in cases if case.scenario.user), None)
    if played and not options.user_model and agent.form not in PROVIDER_DIALECTS:
        raise BadInput(f"the user of {played} is played by a model: give --user-model, such as openai:MODEL")
    return played and (options.user_model or agent.declared.run)


def judge_model(expectations: Sequence[Conduct], options: Options, config: Config) -> str | None:
    if not any(expect.needs_judge for expect in expectations):
        return None
    if not options.judge_model:
        raise BadInput("a rubric needs a model judge: give --judge-model, such as openai:MODEL")
    check_paid_for(options.judge_model, options, config)
    return options.judge_model


def reader(expectations: Sequence[Conduct], options: Options, config: Config) -> str:
    """Returns the evaluation's reader, once it is sure that this reader can run and can read every claim."""
    if options.reader == LOCAL:
        local_model.load()
    elif options.reader and is_language_model(options.reader):
        check_paid_for(options.reader, options, config)
    elif options.reader not in (None, PATTERNS):
        reader_plugins(options.reader)
    elif claim := next((claim for expect in expectations for claim in expect.claims if not claim.says), None):
        ways = "give --reader local or a model such as openai:MODEL, or add a pattern under `says`"
        raise BadInput(f"the claim {claim.label} has only `means`, which patterns cannot read: {ways}")
    return options.reader or PATTERNS


def check_paid_for(model: str, options: Options, config: Config) -> None:
    provider, _, name = model.partition(":")
    if options.max_tokens is None and options.max_cost is None:
        raise BadInput(f"{model} costs money: give --max-tokens or --max-cost")
    if options.max_cost and tariff_of(config.prices, PROVIDER_DIALECTS[provider].provider, name) is None:
        ways = "put it under prices in seatrial.yaml, or give --max-tokens"
        raise BadInput(f"--max-cost needs the price of {name!r}, which has {no_list_price(config.prices)}; {ways}")
    if problem := unconfigured(PROVIDER_DIALECTS[provider].provider):
        raise BadInput(f"{model}: {problem}")


def caps_of(options: Options, *, live: bool) -> Caps:
    given = {name.removeprefix("max_"): value for name, value in options.model_dump(exclude_none=True).items()}
    return Caps.model_validate({**(LIVE_CAPS if live else {}), **given})
