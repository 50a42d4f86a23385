"""The smallest inputs to a release or rollout decision."""

from dataclasses import replace

from seatrial.evaluators.release.gate_evidence import GateEvidence
from seatrial.evaluators.rollout.evidence import FailureCount, StageEvidence, Streak
from seatrial.evaluators.rollout.state import RolloutState
from seatrial.evaluators.rollout.tally import RunningEvidence
from seatrial.evidence.findings import Level
from seatrial.evidence.verdicts import RunResult
from seatrial.scenarios.formats.production.rollout import RolloutPolicy

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
NOW = 1_800_000_000.0  # 2027-01-15T08:00:00Z


def run(scenario, verdict="pass", *codes, trial=1, **fields):
    return RunResult(
        id=f"{scenario}/{trial}",
        scenario=scenario,
        trial=trial,
        verdict=verdict,
        levels=dict.fromkeys(Level, verdict),
        findings=tuple(code.found("seeded") for code in codes),
        **fields,
    )


def runs(passed=0, failed=0, errored=0, **fields):
    """One trial each of the scenarios s0, s1 and so on, those that passed first."""
    verdicts = ["pass"] * passed + ["fail"] * failed + ["error"] * errored
    return [run(f"s{i}", verdict, **fields) for i, verdict in enumerate(verdicts)]


def scripted(results, baseline=None, **fields):
    against = {} if baseline is None else {"baseline": lambda: baseline}
    return GateEvidence(lambda: results, exact=True, **against, **fields)


def sampled(results, baseline=None, **fields):
    return replace(scripted(results, baseline, **fields), exact=False)


def policy(**changes):
    """The defaults of docs/rollouts.md, with stages of 5, 25, 50 and 100%."""
    usual = {"id": "r", "control": "v1", "candidate": "v2", "stages": [5, 25, 50, 100]}
    return RolloutPolicy.model_validate(usual | {"router": {"ofrep": {"flag": "agent"}}} | changes)


def enough(**changes):
    """Just the evidence that the default policy needs at 5%."""
    usual = StageEvidence(FailureCount(0, 150), FailureCount(0, 2850), pairs=150, safe=20.0, windows=streak(clean=3))
    return replace(usual, **changes)


def streak(*then, clean=0, at=NOW - HOUR):
    """That many clean measures, and then the given ones."""
    made = Streak()
    for measure in ["clean"] * clean + list(then):
        made = made.after(measure, at)
    return made


def state_at(stage=0, *, age=HOUR, **changes):
    """A rollout whose stage began `age` seconds before NOW."""
    return replace(RolloutState(began=NOW - 2 * DAY, stage=stage, since=NOW - age, reason="as before"), **changes)


def gate_passes():
    return None


def gate_blocks():
    return "an open P0"


def evidence_of(rules, conversations, now, weight=5):
    return RunningEvidence(rules, weight, 0, FailureCount()).weigh(conversations, now)
