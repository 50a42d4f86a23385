"""An evaluation's inputs, frozen in the store so that any worker, at any later time, makes the same runs."""

import random
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from ..common.digests import digest
from ..common.inputs.declared import added_field
from ..common.models import Frozen, RegisterEntry
from ..evaluators.reading.entailment import MODEL
from ..evidence.record import LOCAL, PATTERNS
from ..evidence.store.evaluations import Assignment, EvaluationState, Store, StoredEvaluation
from ..evidence.store.spend import Caps
from ..evidence.verdicts import Mode
from ..scenarios.formats.config import NamedAgent, Prices
from ..scenarios.formats.profile import Profile
from ..scenarios.formats.scenario import Case, Scenario
from ..scenarios.formats.world import World
from .agents.files import file_digests, named_data
from .models.prices import list_prices_used

SCRIPT, AUDIT = "script", "audit"


class AgentVersion(Frozen):
    """An agent under test: its name, its declaration and the digest that identifies this version."""

    name: str
    declared: NamedAgent
    digest: str
    """Of all that changes its behaviour, as far as its manifest says."""
    files: dict[str, str] | None = None
    """The digest of each file that is part of it. The first release did not keep them."""
    pickled: str | None = None
    """A function that was given as an object, and that its process could not import by name."""
    follows_imports: bool = added_field(False)
    """Whether `files` has what the agent's code imports. Earlier releases left that out."""
    data_files: dict[str, str] | None = added_field()
    """The digest of each text file that its code names, such as a prompt. They are no part of `digest`."""

    @classmethod
    def of(cls, name: str, declared: NamedAgent, directory: Path) -> "AgentVersion":
        files = file_digests(declared, directory)
        version = _manifest_digest(declared, files)
        data = named_data(declared, directory) or None
        return cls(name=name, declared=declared, digest=version, files=files, follows_imports=True, data_files=data)

    def edited_data(self, later: "AgentVersion") -> list[str]:
        """Returns the text files that this version's code named, and that a later look found changed or gone."""
        then, now = self.data_files or {}, later.data_files or {}
        return sorted(name for name in then if then[name] != now.get(name))

    def changed_files(self, directory: Path) -> list[str]:
        """Returns the files that are not as they were when this version's digest was taken."""
        now = {} if self.pickled else file_digests(self.declared, directory)
        if self.files is not None:
            names = now | self.files if self.follows_imports else self.files
            return sorted(name for name in names if now.get(name) != self.files.get(name))
        listed = {name: now[name] for name in self.declared.files}
        return [] if _manifest_digest(self.declared, listed) == self.digest else sorted(listed)

    @property
    def form(self) -> str:
        """`script`, a bundled agent's name, or what stands before the colon."""
        return self.declared.run.partition(":")[0].replace("https", "http")

    @property
    def target(self) -> str:
        return self.declared.run.partition(":")[2]

    @property
    def outside(self) -> bool:
        """Whether the agent runs in another process, and not on the reference loop."""
        return self.form in ("python", "cmd", "http")


def _manifest_digest(declared: NamedAgent, files: dict[str, str]) -> str:
    return digest([declared.model_dump(exclude={"headers", "volatile", "warm_start"}), files])[:12]


class PlanKind(Enum):
    """Where an evaluation's runs come from."""

    SCENARIOS = auto()
    LOAD_TEST = auto()
    AUDIT = auto()
    """Transcripts or live traces, which are judged and not run."""
    IMPORT = auto()
    REJUDGED = auto()
    """The runs of another evaluation, which are judged again and not run."""


class ScenarioVersion(Frozen):
    """A digest of each part of a scenario. While only `expect` differs, a stored run is still a run of it."""

    request: str
    world: str
    faults: str
    script: str
    """It is a scripted agent's behaviour, and so what a comparison is about."""
    expect: str


class StoppingRule(Frozen):
    """The gate whose decision ends an evaluation. Until then, its scenarios are given further trials."""

    profile: Profile
    candidate: str = ""
    baseline: str | None = None
    baseline_is_live: bool = False
    """Whether the baseline is played too. It then has this same rule, and the candidate's workflow makes its runs."""
    is_next_baseline: bool = added_field(False)
    """Whether a candidate that passes is played on until it can be the next one's baseline, as far as its caps go."""


class UnevenTrials(Frozen):
    """Says that a stopping rule chose an evaluation's trials, which gives more of them to the scenarios that failed."""

    cut_short: str | None = None
    """What ended them while the rule still wanted more, such as a cap."""


class Plan(Frozen):
    """Everything that decides how an evaluation's runs are made and judged."""

    agent: AgentVersion
    mode: Mode
    suite: str
    """A digest of the scenarios and their worlds, wherever their files were."""
    evaluators: str
    worlds: tuple[str, ...] = ()
    runs: int = 0
    trials: int = 1
    seed: int = 0
    concurrency: int = 1
    caps: Caps = Caps()
    prices: Prices | None = None
    model_timeout: float = 120.0
    user_model: str | None = None
    judge_model: str | None = None
    reader: str = PATTERNS
    own_model_reads: bool = added_field(False)
    """Whether what patterns leave unclear goes to the agent's own model."""
    sweep: Literal["single", "pairs"] | None = None
    record: bool = False
    replay: str | None = None
    """The evaluation whose journals answer this one's calls."""
    rules: str | None = None
    """The document that holds an audit's rules."""
    load: str | None = None
    """The document that holds a load test's stages."""
    shadow: bool = False
    """Whether writes to real tools are only simulated."""
    self_test: bool = False
    held_out: bool = False
    directory: str = ""
    imported: str | None = None
    """The checksum of the file that it came from."""
    rejudged: str | None = None
    """The evaluation whose runs this one judges again."""
    debug: bool = False
    checks: dict[str, str] = {}
    """A digest of the code of each check that is written in Python."""
    tools: dict[str, str] = {}
    """A digest of each module that holds simulated tools."""
    paths: tuple[str, ...] = ()
    """Where its scenarios were read, from `directory`."""
    scenarios: dict[str, ScenarioVersion] | None = None
    """Only an export has these, in place of the scenarios themselves."""
    swept: Literal["single", "pairs"] | None = added_field()
    """In an export, the `sweep` that made its runs."""
    uploaded_by: str | None = added_field()
    """The token with which it was sent to the service."""
    allow_real_writes: bool = added_field(False)
    until_decided: StoppingRule | None = added_field()
    uneven_trials: UnevenTrials | None = added_field()
    """In an export or a rejudging, what a gate must know of the stopping rule that made its runs."""
    list_prices: str | None = added_field()
    """In an export, the version and the date of the list prices that its runs paid."""
    plugins: dict[str, str] = added_field({})
    """The package and version of each plug-in that it uses, under its kind and name."""

    @property
    def makes_calls(self) -> bool:
        """Whether its runs reach a model and tools, and are not answered from an earlier evaluation."""
        return not (self.replay or self.rejudged)

    @property
    def kind(self) -> PlanKind:
        if self.imported:
            return PlanKind.IMPORT
        if self.rejudged:
            return PlanKind.REJUDGED
        if self.agent.form == AUDIT:
            return PlanKind.AUDIT
        return PlanKind.LOAD_TEST if self.load else PlanKind.SCENARIOS

    @property
    def versions(self) -> dict[str, str]:
        evaluators = self.evaluators + (f"+{digest(self.checks)[:8]}" if self.checks else "")
        versions = {"agent": self.agent.digest, "suite": self.suite, "evaluators": evaluators}
        versions["reader"] = f"{LOCAL} ({MODEL})" if self.reader == LOCAL else self.reader
        versions |= self.plugins
        return versions | ({"prices": self.prices.as_of} if self.prices else {})

    def incomparable(self, other: "Plan") -> str | None:
        """Returns why this plan's verdicts cannot be set against another's on the same scenarios, or None."""
        if self.mode is not other.mode:
            return f"is not comparable: its mode is {self.mode}, not {other.mode}"
        again = "" if self.agent.form == AUDIT else "; `seatrial rejudge` brings it up to date"
        for name in ("evaluators", "reader", "judge_model"):
            if (ours := getattr(self, name)) != (theirs := getattr(other, name)):
                return f"is not comparable: its {name.replace('_', ' ')} is {ours}, not {theirs}{again}"
        if difference := self._other_plugin(other):
            return f"is not comparable: {difference}"
        edited = [name for name, code in self.checks.items() if other.checks.get(name, code) != code]
        return f"is not comparable: the code of its check {edited[0]} was another{again}" if edited else None

    def _other_plugin(self, other: "Plan") -> str | None:
        """A plug-in that one side lacks comes with a scenario that it lacks, unless a sweep brought it in."""
        are_sweeps = (self.sweep or self.swept) and (other.sweep or other.swept)
        for name in self.plugins | other.plugins:
            ours, theirs = self.plugins.get(name), other.plugins.get(name)
            if ours != theirs and (are_sweeps or (ours and theirs)):
                return f"its {name} is from {ours or 'no package'}, and the other's from {theirs or 'no package'}"
        return None

    def portable(self) -> "Plan":
        """Returns it without what is of this machine or can hold a secret, such as the agent's command."""
        stripped = {
            "declared": NamedAgent(run=self.agent.form),
            "files": None,
            "pickled": None,
            "follows_imports": False,
        }
        changes = {
            "agent": self.agent.model_copy(update=stripped),
            "directory": "",
            "paths": () if any(Path(path).is_absolute() for path in self.paths) else self.paths,
            "swept": self.sweep or self.swept,
        }
        return self.model_copy(update=changes | dict.fromkeys(("sweep", "rules", "load", "until_decided")))

    def differences(self, other: "Plan") -> list[str]:
        """Returns the fields or files in which two plans differ. With any, a repeated command is not the same work."""
        incidental = (
            "concurrency",
            "directory",
            "paths",
            "imported",
            "scenarios",
            "uploaded_by",
            "uneven_trials",
            "list_prices",
        )
        of_the_agent = {"files": True, "follows_imports": True, "data_files": True, "declared": {"warm_start"}}
        ignored: dict[str, Any] = dict.fromkeys(incidental, True) | {"agent": of_the_agent}
        other = other.portable() if self.imported else other
        # The first release kept no digest of the tools.
        ignored |= {} if self.tools and other.tools else {"tools": True}
        ours, theirs = (plan.model_dump(exclude=ignored) for plan in (self, other))
        fields = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        return fields or self.agent.edited_data(other.agent)

    def seed_of(self, scenario: Scenario, trial: int) -> int:
        derived = int(digest([self.seed, scenario.id, trial])[:8], 16)
        return derived if scenario.seed is None else scenario.seed


class StoredCase(Frozen):
    """A scenario as it is stored, with a reference to its world's document."""

    scenario: Scenario
    world: str
    world_file: str
    swept_from: str | None = None
    """The scenario that a sweep derived it from."""
    clean_trial: int | None = None
    """Only earlier releases set this, to the trial of that scenario whose journal its runs started from."""


def store_cases(store: Store, cases: Sequence[Case], swept_from: Mapping[str, str] | None = None) -> dict[str, str]:
    """Stores scenarios, and each of their worlds once. Returns each scenario's document, by its id."""
    worlds = {key: store.put(world) for key, world in {id(case.world): case.world for case in cases}.items()}
    documents = {}
    for case in cases:
        frozen = StoredCase(scenario=case.scenario, world=worlds[id(case.world)], world_file=case.world_file)
        base = (swept_from or {}).get(case.scenario.id)
        documents[case.scenario.id] = store.put(frozen.model_copy(update={"swept_from": base}) if base else frozen)
    return documents


@lru_cache(maxsize=256)
def load_case(store: Store, document: str) -> Case:
    frozen = store.get(StoredCase, document)
    return Case(frozen.scenario, store.get(World, frozen.world), frozen.world_file)


class EvaluationTemplate(RegisterEntry):
    """A plan with its scenarios, from which any number of evaluations can be made."""

    stored_as = "Template"

    plan: Plan
    scenarios: tuple[tuple[str, str], ...]
    """Each id with its document."""
    shuffled: bool = False
    first_trial: int = 1
    """More than 1 only where one stored run is replayed."""

    @classmethod
    def of(cls, store: Store, plan: Plan, cases: Sequence[Case], *, shuffled: bool = False) -> "EvaluationTemplate":
        return cls(plan=plan, scenarios=tuple(store_cases(store, cases).items()), shuffled=shuffled)

    def with_plan(self, **changes: object) -> "EvaluationTemplate":
        return self.model_copy(update={"plan": self.plan.model_copy(update=changes)})

    def create(self, store: Store, name: str, queue: str, by: str | None = None, **changes: object) -> StoredEvaluation:
        """Stores a new evaluation, or returns the one that already has this name.

        A schedule's or a probe's template outlives the release that made it, so the evaluators are this release's.
        """
        from ..evaluators.run import judge

        plan = self.plan.model_copy(update={"evaluators": judge.VERSION, **changes})
        return store.create(name, store.put(plan), queue, self._order(plan), by=by)

    def _order(self, plan: Plan) -> Iterator[Assignment]:
        """Yields one trial of every scenario before the next, so that a cap cuts trials short and not the suite."""
        shuffler = random.Random(plan.seed)
        for trial in range(self.first_trial, self.first_trial + plan.trials):
            order = shuffler.sample(self.scenarios, len(self.scenarios)) if self.shuffled else self.scenarios
            yield from (Assignment(scenario, document, trial) for scenario, document in order)


def named_sides(templates: Sequence[EvaluationTemplate], name: str) -> dict[str, EvaluationTemplate]:
    """Gives ids to a candidate's template and to its baseline's before it, and puts them into the stopping rule."""
    names = [f"{name}.baseline", name][-len(templates) :]
    named = {}
    for each, template in zip(names, templates, strict=True):
        rule = template.plan.until_decided
        if rule:
            baseline = names[0] if rule.baseline_is_live else rule.baseline
            rule = rule.model_copy(update={"candidate": name, "baseline": baseline})
        named[each] = template.with_plan(until_decided=rule) if rule else template
    return named


def plan_of(store: Store, evaluation: str) -> Plan:
    """Returns an evaluation's plan, with the caps that a retry has raised."""
    stored = store.evaluation(evaluation)
    plan = store.get(Plan, stored.plan)
    return (
        plan.model_copy(update={"caps": Caps.model_validate_json(stored.raised_caps)}) if stored.raised_caps else plan
    )


def played_together(store: Store, evaluation: str) -> list[str]:
    """Returns the evaluations that one workflow plays with this one. The workflow belongs to the last of them."""
    rule = store.get(Plan, store.evaluation(evaluation).plan).until_decided
    if rule and rule.baseline and rule.baseline_is_live:
        return [rule.baseline, rule.candidate]
    return [evaluation]


def uneven_trials_of(store: Store, evaluation: str) -> UnevenTrials | None:
    plan, stored = plan_of(store, evaluation), store.evaluation(evaluation)
    if plan.until_decided is None:
        return plan.uneven_trials
    if stored.state in (EvaluationState.CAPPED, EvaluationState.CANCELLED):
        return UnevenTrials(cut_short=stored.reason or f"it was {stored.state}")
    return UnevenTrials()


def versions_in(store: Store, evaluation: str, plan: Plan) -> dict[str, str]:
    """Returns a plan's versions with that of the list prices, which only its runs can tell."""
    dates = [plan.versions.get("prices"), plan.list_prices or list_prices_used(store, evaluation)]
    return plan.versions | ({"prices": ", ".join(filter(None, dates))} if any(dates) else {})


def owner_of_workflow(store: Store, evaluation: str) -> StoredEvaluation:
    return store.evaluation(played_together(store, evaluation)[-1])
