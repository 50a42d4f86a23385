from seatrial import Rate, RunResult


def is_brisk(run: RunResult) -> tuple[float, float]:
    return run.verdict == "pass" and len(run.calls) <= 3, 1


BRISK_RATE = Rate("brisk_rate", "The share of runs that passed within three calls.", is_brisk, higher_is_better=True)
