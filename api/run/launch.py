"""What `seatrial run` is asked for, and how that becomes one or two stored evaluations."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ...activities.models.metering import PROVIDER_DIALECTS
from ...activities.plan import EvaluationTemplate, PlanKind, named_sides
from ...common.errors import BadInput
from ...common.formatting import some_of
from ...evidence.store.evaluations import RunId, Store
from ...evidence.verdicts import Verdict
from ...scenarios.formats.config import Config, Options
from ...scenarios.formats.scenario import Case
from ...scenarios.loader import Source
from . import planning
from .agents import AgentFunction
from .evaluation import Evaluation
from .selection import EarlierScenarios, chosen, is_path, paths_of, selected
from .stopping import DecidedBy, with_stopping_rule
from .transfer import evaluation_or_file, fetch_if_uploaded, import_file

log = logging.getLogger("seatrial")


@dataclass(frozen=True)
class Launch:
    """The arguments of `run` that say what to run and how."""

    sources: Sequence[Source]
    agents: Sequence[str | AgentFunction] = ()
    options: dict[str, Any] = field(default_factory=dict)
    detach: bool = False
    in_process: bool = False
    replay: str | None = None
    """A recording's file, or the id of an evaluation or of one run."""
    failed: str | None = None
    debug: bool = False
    until_decided: DecidedBy | None = None
    vary: int | None = None
    """How many rewordings of each request are added."""

    @property
    def runner(self) -> planning.Runner:
        return runner_for(detach=self.detach, in_process=self.in_process or self.debug)

    def templates(self, store: Store) -> list[EvaluationTemplate]:
        templates = self._first_trials(store)
        if self.until_decided is None:
            return templates
        return with_stopping_rule(store, templates, self.until_decided, self.options.get("max_runs"))

    def _first_trials(self, store: Store) -> list[EvaluationTemplate]:
        if len(self.agents) > (1 if self.debug else 2):
            raise BadInput("give one agent, or two to compare: the baseline, then the candidate; --debug takes one")
        repeats = self.failed or (self.replay and not (self.sources and Path(self.replay).is_file()))
        if self.vary is not None and repeats:
            raise BadInput("an earlier evaluation's rewordings are run again with it, so leave out --vary")
        if self.failed:
            replayed = self._recording(store) if self.replay else None
            return self._of_earlier(store, replayed, evaluation_or_file(store, self.failed))
        if self.replay and not (self.sources and Path(self.replay).is_file()):
            return self._of_earlier(store, self._recording(store), None)
        if not self.sources:
            raise BadInput("give the scenarios to run: files, folders or bundled suites")
        replay = self._recording(store).id if self.replay else None
        return self._planned(store, self._written, {}, self.sources, replay)

    def _written(self, options: Options, config: Config) -> list[Case]:
        cases = selected(self.sources, options, config)
        if self.vary is None:
            return cases
        from .varying import varied

        agent = self.agents[0] if self.agents else config.defaults.agent
        model = None if self.replay else options.user_model or _model_of(agent, config)
        return varied(cases, self.vary, model, options, config)

    def _recording(self, store: Store) -> Evaluation:
        name = self.replay or ""
        if Path(name).is_file() or not store.has(name.partition("/")[0]):
            recording = import_file(store, Path(name), apart=True)
            if not recording.plan.record:
                raise BadInput(f"{name} is no recording; make one with --record")
            return recording
        return Evaluation(store, name.partition("/")[0])

    def _of_earlier(
        self, store: Store, replayed: Evaluation | None, failed: Evaluation | None
    ) -> list[EvaluationTemplate]:
        """Plans runs of an earlier evaluation's scenarios, by its agent unless another is given."""
        earlier = failed or replayed
        assert earlier is not None
        plan = earlier.plan
        if plan.kind in (PlanKind.AUDIT, PlanKind.LOAD_TEST):
            raise BadInput(f"{earlier.id} is an audit or a load test, and has no scenarios to run again")
        one = None
        if replayed and self.replay and self.replay.startswith(f"{replayed.id}/"):
            one = store.run(RunId.parse(self.replay))
        rows = [one] if one else store.runs(earlier.id)
        wanted = {row.scenario for row in rows if not failed or row.verdict != Verdict.PASS}
        if not wanted:
            raise BadInput(f"every run of {earlier.id} passed, so there is nothing to run again")
        usual: dict[str, Any] = {"agent": plan.agent.name, "seed": plan.seed, "user_model": plan.user_model}
        if replayed:
            usual["trials"] = 1 if one else replayed.plan.trials
        sources = self.sources
        if not sources and (not replayed or plan.kind is PlanKind.IMPORT):
            sources = paths_of(earlier)

        select = partial(self._earlier_cases, earlier, sources, wanted)
        templates = self._planned(store, select, usual, sources, replayed.id if replayed else None)
        if one:
            return [template.model_copy(update={"first_trial": one.trial}) for template in templates]
        return templates

    def _earlier_cases(
        self, earlier: Evaluation, sources: Sequence[Source], wanted: set[str], options: Options, config: Config
    ) -> list[Case]:
        found = EarlierScenarios.of(earlier, sources, config)
        if options.sweep:
            wanted = {found.swept_from.get(name, name) for name in wanted}
        gone = sorted(wanted - found.cases.keys())
        if gone:
            log.warning("warning: these are no longer among the scenarios, and are left out: %s", some_of(gone))
        cases = [case for name, case in found.cases.items() if name in wanted]
        if not cases:
            raise BadInput(f"none of the scenarios to run again is in {', '.join(map(str, sources))}")
        return chosen(Options().overridden(self._selection), cases)

    @property
    def _selection(self) -> dict[str, Any]:
        return {name: self.options.get(name) for name in ("tags", "exclude", "limit")}

    def _planned(
        self,
        store: Store,
        select: planning.Select,
        usual: dict[str, Any],
        sources: Sequence[Source],
        replay: str | None,
    ) -> list[EvaluationTemplate]:
        options = usual | {name: value for name, value in self.options.items() if value is not None}
        given = [options | {"agent": agent} for agent in self.agents] or [options]
        paths = tuple(map(str, sources)) if all(map(is_path, sources)) else ()
        return planning.templates_for(store, select, given, replay=replay, debug=self.debug, paths=paths)


def _model_of(agent: str | AgentFunction | None, config: Config) -> str | None:
    """Returns the agent's model, if it is nothing but a model. That then stands in for the user's."""
    if not isinstance(agent, str):
        return None
    run = config.agents[agent].run if agent in config.agents else agent
    return run if run.partition(":")[0] in PROVIDER_DIALECTS else None


def runner_for(*, detach: bool, in_process: bool) -> planning.Runner:
    if detach and in_process:
        raise BadInput(
            "--detach hands the work to the shared workers, so it goes with neither --in-process nor --debug"
        )
    if detach:
        return "detached"
    return "in_process" if in_process else "local"


async def start(
    store: Store, templates: Sequence[EvaluationTemplate], name: str | None, runner: planning.Runner
) -> list[str]:
    """Stores the evaluations, hands them to the shared workers if they are detached, and returns their ids."""
    sides = named_sides(templates, planning.evaluation_id(name, templates[0].plan.worlds[0]))
    for each in sides:
        fetch_if_uploaded(store, each)
    if runner != "detached":
        return [planning.create(store, template, each, runner) for each, template in sides.items()]
    from ..temporal import connection, durable

    await connection.require_worker(store)
    async with connection.connected(store) as client:
        for each, template in sides.items():
            planning.create(store, template, each, runner)
        for each in sides:
            await durable.hand_over(client, store, each)
    return list(sides)
