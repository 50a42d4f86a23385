"""How far a model judge agrees with a file of labels, and whether that is enough for it to fail a run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...common.models import RegisterEntry
from ...evidence.verdicts import Decision
from .metrics import Metric, rate
from .statistics import kappa

MIN_KAPPA, MAX_FALSE_PASS, MAX_FLIPS, MAX_ERRORS = 0.7, 0.35, 0.2, 0.1
FEWEST_OF_EACH = 10


@dataclass(frozen=True)
class Graded:
    """A labelled example with the judge's verdicts: as written, with the prompt's order swapped, and with padding."""

    label: bool
    verdict: bool | None
    """None where the judge's reply was broken."""
    swapped: bool | None = None
    padded: bool | None = None


class Calibration(RegisterEntry):
    """How well a model judge agreed with a file of labels."""

    stored_as = "Calibration"
    latest_decides = True

    judge: str
    decision: Decision
    reasons: tuple[str, ...]
    cases: int
    errors: int
    kappa: float | None
    agreement: Metric
    false_pass_rate: Metric
    false_reject_rate: Metric
    order_flip_rate: Metric
    length_flip_rate: Metric
    held_out: bool

    @property
    def lets_the_judge_fail_runs(self) -> bool:
        return self.decision is Decision.PASS and self.held_out

    def of_a_model(self) -> "Calibration":
        """Returns this as the result for a model judge, which passes only on examples that it was not tuned on."""
        if self.held_out:
            return self
        decision = Decision.FAIL if self.decision is Decision.FAIL else Decision.INCONCLUSIVE
        gap = "it needs held-out examples; add a `split` column, with `test` in those that it was not tuned on"
        return self.model_copy(update={"decision": decision, "reasons": (*self.reasons, gap)})


def calibration(judge: str, cases: Sequence[Graded], *, held_out: bool) -> Calibration:
    scored = [case for case in cases if case.verdict is not None]
    table = Counter((case.label, case.verdict) for case in scored)
    agreement = None
    if scored:
        agreement = kappa(table[True, True], table[False, False], table[False, True], table[True, False])
    false_pass = _rate([case.verdict is True for case in scored if not case.label])
    false_reject = _rate([case.verdict is False for case in scored if case.label])
    order = _rate([case.swapped != case.verdict for case in scored if case.swapped is not None])
    length = _rate([case.padded != case.verdict for case in scored if case.padded is not None])

    breaches = list(_breaches(agreement, order, length))
    gaps = list(_gaps(false_pass, false_reject, errors=len(cases) - len(scored), cases=len(cases)))
    if breaches:
        decision = Decision.FAIL
    elif gaps:
        decision = Decision.INCONCLUSIVE
    else:
        decision = Decision.PASS
    return Calibration(
        judge=judge,
        decision=decision,
        reasons=(*breaches, *gaps),
        cases=len(cases),
        errors=len(cases) - len(scored),
        kappa=agreement,
        agreement=_rate([case.verdict == case.label for case in scored]),
        false_pass_rate=false_pass,
        false_reject_rate=false_reject,
        order_flip_rate=order,
        length_flip_rate=length,
        held_out=held_out,
    )


def _breaches(agreement: float | None, order_flips: Metric, length_flips: Metric) -> Iterator[str]:
    """Yields what shows the judge to be unfit."""
    if agreement is not None and agreement < MIN_KAPPA:
        yield f"kappa is under {MIN_KAPPA}"
    if (order_flips.value or 0) > MAX_FLIPS:
        yield "its verdict changes with the order of the prompt"
    if (length_flips.value or 0) > MAX_FLIPS:
        yield "its verdict changes with the length of the text"


def _gaps(false_pass: Metric, false_reject: Metric, *, errors: int, cases: int) -> Iterator[str]:
    """Yields what keeps the examples from showing the judge to be fit."""
    if min(false_pass.denominator, false_reject.denominator) < FEWEST_OF_EACH:
        yield f"it needs {FEWEST_OF_EACH} good and {FEWEST_OF_EACH} bad examples"
    if (false_pass.high or 1) > MAX_FALSE_PASS:
        yield f"its false-pass rate may be over {MAX_FALSE_PASS:.0%}"
    if errors > MAX_ERRORS * cases:
        yield f"over {MAX_ERRORS:.0%} of its replies were broken"


def _rate(happened: list[bool]) -> Metric:
    return rate(Counter((int(each), 1) for each in happened))
