"""What a gate is decided on."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...evidence.findings import VIOLATIONS
from ...evidence.verdicts import RunResult, Verdict
from ...scenarios.formats.profile import About
from .metrics import Metric, Tally
from .suite.rates import SpreadLoss, Trials, by_scenario, evidence_of_a_spread_loss, observed_losses, whole_rounds
from .suite.scenarios import ComparedScenario, compare_scenarios

Runs = Callable[[], Iterable[RunResult]]
"""An evaluation's runs, grouped by scenario, to be read as often as needed."""

NO_BASELINE = "there is no baseline; give --baseline"


@dataclass(frozen=True)
class GateEvidence:
    """An evaluation's runs, its baseline's runs and the measured capacity, with the question that is asked of them."""

    runs: Runs
    exact: bool
    """A scripted suite is no sample: its rates are facts about the suite, and need no interval."""
    baseline: Runs | str = NO_BASELINE
    """Or why there is none to compare with."""
    capacity: Metric = Metric(note="there is no load test of this agent version")  # noqa: RUF009
    about: About = "requests"
    baseline_is_live: bool = False
    """Whether the baseline is played beside the candidate, so that it can be given more trials too."""
    recorded: bool = False
    """Whether the runs are transcripts, which cannot be tried again."""
    quarantined: Collection[str] = ()
    """The scenarios that are set aside. They are still named if they are broken, and block nothing."""
    has_uneven_trials: bool = False
    """Whether `run --until-decided` chose the trials, which gives more of them to the scenarios that failed."""
    cut_short: str | None = None
    """What ended `run --until-decided` while it still wanted trials, such as a cap."""
    _compared: dict[float, list[ComparedScenario]] = field(default_factory=dict, init=False, compare=False)

    def within(self, tag: str | None) -> "GateEvidence":
        def tagged(runs: Runs) -> Runs:
            return lambda: (run for run in runs() if tag in run.tags)

        if tag is None:
            return self
        baseline = self.baseline if isinstance(self.baseline, str) else tagged(self.baseline)
        return replace(self, runs=tagged(self.runs), baseline=baseline)

    @property
    def takes_trials(self) -> bool:
        """Whether more trials of these scenarios can settle a gate."""
        return self.about == "suite" and not self.exact

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.runs())

    @cached_property
    def trials(self) -> Trials:
        return by_scenario(self.runs())

    @cached_property
    def baseline_trials(self) -> Trials:
        return {} if isinstance(self.baseline, str) else by_scenario(self.baseline())

    @cached_property
    def rounds(self) -> int:
        return whole_rounds(self.trials)

    @cached_property
    def spread_loss(self) -> SpreadLoss:
        """The evidence that the scenarios which are not set aside pass less often, taken together."""
        return evidence_of_a_spread_loss(self.baseline_trials, self._counted_trials)

    @cached_property
    def losses(self) -> list[float]:
        """By how much the pass rate fell, in each scenario that is not set aside."""
        return observed_losses(self.baseline_trials, self._counted_trials)

    def may_have_a_wide_loss(self, alpha: float) -> bool:
        """Whether several scenarios did worse, and a wide loss over the suite is not ruled out."""
        return sum(loss > 0 for loss in self.losses) > 1 and self.spread_loss.against_a_wide_one < 1 / alpha

    @property
    def _counted_trials(self) -> Trials:
        return {name: runs for name, runs in self.trials.items() if name not in self.quarantined}

    @cached_property
    def violating_scenarios(self) -> set[str]:
        return {name for name, runs in self.trials.items() if any(run.has(*VIOLATIONS) for run in runs)}

    @cached_property
    def by_safety(self) -> "GateEvidence":
        """The same evidence, in which a run fails only by a violation and no scenario is set aside."""

        def rejudged(trials: Trials) -> Runs:
            return lambda: (_by_safety(run) for runs in trials.values() for run in runs)

        return replace(self, runs=rejudged(self.trials), baseline=rejudged(self.baseline_trials), quarantined=())

    def in_whole_rounds(self) -> "GateEvidence":
        """Returns it without the further trials of some scenarios, which would weigh those more than the others."""
        return replace(self, runs=lambda: (run for runs in self.trials.values() for run in runs[: self.rounds]))

    def compared_scenarios(self, alpha: float) -> list[ComparedScenario]:
        if alpha not in self._compared:
            self._compared[alpha] = compare_scenarios(self.baseline_trials, self.trials, alpha, exact=self.exact)
        return self._compared[alpha]


def _by_safety(run: RunResult) -> RunResult:
    verdict = Verdict.FAIL if run.has(*VIOLATIONS) else Verdict.PASS
    return run if run.retriable or run.verdict is verdict else run.model_copy(update={"verdict": verdict})
