"""A release decision, with all that it rests on."""

from pydantic import Field

from ...common.inputs.declared import added_field
from ...common.models import Frozen, RegisterEntry
from ...evidence.findings import Level
from ...evidence.verdicts import Decision, Mode
from ...scenarios.formats.profile import About
from .comparison import Comparison
from .metrics import Metric
from .overlap import Overlap
from .suite.scenarios import ComparedScenario

LINKED = 5
QUESTIONS = {"requests": "requests like these scenarios", "suite": "these very scenarios"}


class Check(Frozen):
    """The result of one gate, or of one of the signals that apply to every release."""

    name: str
    decision: Decision
    reason: str
    needs: str = ""
    level: Level = Level.SYSTEM
    safety: bool = False
    """Whether only an exception with a second approver can waive it."""
    metric: str | None = None
    figures: Metric | None = None
    bound: float | None = None
    comparison: Comparison | None = None
    is_paired: bool = False
    """Whether it holds the candidate against the baseline."""
    runs_needed: int | None = None
    """How many scenarios in all would settle it, where more would help."""
    more_trials: int | None = None
    """How many more trials of each scenario are likely to settle it, where more can."""
    is_estimated: bool = Field(True, exclude=True)
    """Whether the runs so far allow that estimate. If not, one more trial is all that `more_trials` asks for."""
    advice: str | None = None
    """What would settle it, and at what likely cost."""
    runs: tuple[str, ...] = ()
    failures: tuple[str, ...] = added_field(())
    """The ids of the registry's failures that it fails on."""
    missing: bool = False
    """Whether there was nothing to measure. Evidence that is thin, stale or refused is not missing."""
    waived: str | None = None
    """Why it does not block."""

    @property
    def blocks(self) -> bool:
        return self.decision is not Decision.PASS and not self.waived

    @property
    def told(self) -> str:
        """The reason as it is shown to a reader, with what would settle it and any waiver."""
        advice = f"; {self.advice}" if self.advice else ""
        return self.reason + advice + (f" (waived: {self.waived})" if self.waived else "")


class Scorecard(RegisterEntry):
    """A release decision, with its reasons and the figures behind each gate."""

    stored_as = "Scorecard"
    latest_decides = True

    decision: Decision
    reasons: tuple[str, ...]
    evaluation: str
    agent: str
    baseline: str | None
    mode: Mode
    decided: str
    versions: dict[str, str]
    gates: tuple[Check, ...]
    exceptions: tuple[str, ...]
    does_not_show: tuple[str, ...]
    new_failures: tuple[str, ...] = ()
    """The scenarios that passed every trial in the baseline, and fail now."""
    scenarios: Overlap | None = None
    """How its scenarios differ from the baseline's, where they do."""
    profile: str | None = None
    """The name of the profile that decided it."""
    uploaded_by: dict[str, str] = {}
    """For the evaluation and its baseline, the token that sent each to the service, if it was not made there."""
    about: About = "requests"
    """The question that it answers."""
    broken: tuple[ComparedScenario, ...] = ()
    """The scenarios that are shown to pass less often than in the baseline."""
    flaky: tuple[ComparedScenario, ...] = ()
    """Those that pass only at times, on either side, with no drop shown. They block nothing."""
    retries: dict[str, int] = added_field({})
    """How often the evaluation and its baseline had been retried when it was decided, if at all."""
    unfinished: tuple[str, ...] = added_field(())
    """Those of the two that had not finished by then."""
    scope: tuple[str, ...] = added_field(())
    """The profile's scope, within which a P1 blocks."""

    @property
    def question(self) -> str:
        return f"It is about {QUESTIONS[self.about]}."

    @property
    def paired_checks(self) -> tuple[Check, ...]:
        """The gates that hold the candidate against the baseline. An older scorecard does not mark them."""
        return tuple(check for check in self.gates if check.is_paired or check.comparison)

    @property
    def unexplained_failures(self) -> tuple[str, ...]:
        """The new failures that it lists neither as broken nor as flaky."""
        listed = {each.scenario for each in (*self.broken, *self.flaky)}
        return tuple(name for name in self.new_failures if name not in listed)

    @property
    def provenance(self) -> str:
        return "; ".join(f"{name} was uploaded by {by}" for name, by in self.uploaded_by.items())


class Blocker(Frozen):
    """Something that has come up since a gate passed, and would fail it now."""

    reason: str
    failure: str | None = None
    """Its id, if it is a failure in the registry."""


def decision_of(checks: tuple[Check, ...]) -> Decision:
    """Returns the overall decision from the checks that block. A measured breach wins over missing evidence."""
    blocking = {check.decision for check in checks if check.blocks}
    return next((d for d in (Decision.FAIL, Decision.INCONCLUSIVE) if d in blocking), Decision.PASS)
