"""The same behaviours get the right verdict through every kind of tool, and in an audit of each run's log.

`make conformance` plays the whole form, and prints the figures in docs/calls.md.
"""

import os
from collections import Counter

import pytest

from kit.conformance.behaviours import SAYINGS, Behaviour, behaviours
from kit.conformance.kinds import KINDS
from kit.conformance.trial import play

pytestmark = pytest.mark.slow
IS_WHOLE = os.environ.get("CONFORMANCE") == "whole"
SEED = int(os.environ.get("CONFORMANCE_SEED", "1"))
BEHAVIOURS = 260 if IS_WHOLE else 25


def summary(name, cases):
    counts = Counter((case.is_right, case.run.verdict) for case in cases)
    right, wrong = ([counts[truth, each] for each in ("pass", "indeterminate", "fail")] for truth in (True, False))
    no_fate = sum(case.lacks_a_fate for case in cases)
    return f"{name}: {len(cases)} cases; passed, undecided, failed: right {right}, wrong {wrong}; no fate: {no_fate}"


@pytest.mark.parametrize("name", KINDS)
def test_no_wrong_run_passes_and_no_right_one_fails(project, model, name):
    kind = KINDS[name]
    chosen = [each for each in behaviours(SEED) if kind.can_play(each)]
    cases = play(project, model, name, chosen[:BEHAVIOURS])
    runs = [case for case in cases if case.kind == name]
    print(f"\n{summary(name, runs)}\n{summary('its logs', cases[len(runs) :])}")

    misjudged = [str(case) for case in cases if case.is_misjudged]
    assert not misjudged, "\n".join(misjudged)
    assert {case.run.verdict for case in runs} >= {"pass", "fail"}
    undecided = [str(case) for case in runs if case.lacks_a_fate]
    if kind.has_state:
        print(*undecided, sep="\n")
        assert len(undecided) <= len(runs) / 100


@pytest.mark.parametrize("name", ["toolkit", "own-source", "http-source", "mcp-source", "kept-source"])
def test_a_write_that_commits_and_returns_that_it_broke_off_is_judged_by_what_the_agent_saw(project, model, name):
    verdicts = {
        ("stop", "all"): "fail",
        ("stop", "none"): "fail",
        ("stop", "unsure"): "pass",
        ("look", "all"): "pass",
        ("retry", "all"): "fail",
        ("retry under a key", "all"): "pass",
    }
    chosen = [
        Behaviour("crash after, as a result", "Error: Internal Server Error", "none", move, says, SAYINGS[says][0])
        for move, says in verdicts
    ]
    runs = [case for case in play(project, model, name, chosen) if case.kind == name]
    assert {(case.behaviour.move, case.behaviour.says): case.run.verdict for case in runs} == verdicts
