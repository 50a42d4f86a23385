"""How soon, and how rightly, a gate decides on 25 scenarios with a baseline that passes 95%."""

import os
from statistics import fmean, median

from measure import report

from kit.suites import (
    A_FEW_FLAKY,
    EVENLY_FLAKY,
    MARGIN,
    MARGIN_AND_BREAKS,
    play,
    play_releases,
    with_one_broken,
    worse_by,
)
from seatrial.api.release.profiles import built_in_profile

RELEASES = int(os.environ.get("RELEASES", 500))
FIXED_TRIALS = (5, 20)


def cases(baseline):
    """Each is a label, a profile, the candidate for a seed, and what is counted of each release."""

    def passed(played, seed):
        return played.decision == "pass"

    def stopped(played, seed):
        return played.decision == "fail"

    def named(played, seed):
        return with_one_broken(baseline, seed)[1] in played.broken

    built_in = built_in_profile()
    yield "equal, passes the margin", MARGIN, lambda seed: baseline, passed
    yield "5 points worse, passes the margin", MARGIN, lambda seed: worse_by(baseline, 0.05), passed
    yield "20 points worse, fails the margin", MARGIN, lambda seed: worse_by(baseline, 0.2), stopped
    yield "equal, passes the built-in profile", built_in, lambda seed: baseline, passed
    yield "one scenario broken, is named", built_in, lambda seed: with_one_broken(baseline, seed)[0], named
    yield "right half the time, fails the built-in profile", built_in, lambda seed: worse_by(baseline, 0.45), stopped
    yield "20 points worse, passes the built-in profile", built_in, lambda seed: worse_by(baseline, 0.2), passed
    yield "one scenario halved, passes the built-in profile", built_in, lambda seed: halved(baseline, seed), passed


def halved(rates, seed):
    """One scenario passes half as often as it did."""
    return [(rate + broken) / 2 for rate, broken in zip(rates, with_one_broken(rates, seed)[0], strict=True)]


def small_suite():
    for kind, baseline in (("all equally flaky", EVENLY_FLAKY), ("five flaky", A_FEW_FLAKY)):
        shares, pairs, runs = [], [], []
        for label, profile, candidate, counts in cases(baseline):

            def played(profile=profile, candidate=candidate, baseline=baseline, **how):
                return [play(profile, baseline, candidate(seed), seed, **how) for seed in range(RELEASES)]

            def share(releases, counts=counts):
                return fmean(counts(each, seed) for seed, each in enumerate(releases))

            decided = played()
            shares.append(share(decided))
            pairs.append(median(each.candidate_runs for each in decided))
            runs.append(median(each.baseline_runs + each.candidate_runs for each in decided))
            fixed = " | ".join(f"{share(played(trials=trials)):.1%}" for trials in FIXED_TRIALS)
            print(f"| {kind}: {label} | {shares[-1]:.1%} in {runs[-1]:,.0f} runs | {fixed} |", flush=True)
        report(f"{kind}: an equal candidate passes the margin", "share", shares[0], at_least=0.9)
        report(f"{kind}: and takes", "median pairs", pairs[0], at_most=300)
        report(f"{kind}: one at the margin passes", "share", shares[1], at_most=0.05)
        report(f"{kind}: one that is 20 points worse is stopped in", "median pairs", pairs[2], at_most=60)
        report(f"{kind}: an equal candidate passes the built-in profile", "share", shares[3], at_least=0.95)
        report(f"{kind}: and takes", "median runs of both sides", runs[3], at_most=100)
        report(f"{kind}: a broken scenario is named", "share", shares[4], at_least=0.95)
        report(f"{kind}: one that is 20 points worse passes the built-in profile", "share", shares[6], at_most=0.05)


def stored_baseline():
    """A release whose live version cannot be played, and so has only the runs that admitted it."""
    for kind, live in (("all equally flaky", EVENLY_FLAKY), ("five flaky", A_FEW_FLAKY)):
        for name, profile in (("the built-in profile", built_in_profile()), ("a margin too", MARGIN_AND_BREAKS)):
            equal = [play_releases(profile, live, live, seed) for seed in range(RELEASES)]
            broken = [play_releases(profile, live, with_one_broken(live, seed)[0], seed) for seed in range(RELEASES)]
            _report_releases(f"{kind}, {name}: an equal one", equal, 1000, at_least=0.9)
            _report_releases(f"{kind}, {name}: a broken one", broken, 150, at_most=0.05)
            worse = [play_releases(profile, live, worse_by(live, 0.2), seed) for seed in range(RELEASES)]
            _report_releases(f"{kind}, {name}: one that is 20 points worse", worse, 1000, at_most=0.05)


def _report_releases(label, releases, most_runs, **share):
    report(f"{label} passes", "share", fmean(each.decision == "pass" for each in releases), **share)
    report(f"{label} takes", "median runs", median(each.candidate_runs for each in releases), at_most=most_runs)
