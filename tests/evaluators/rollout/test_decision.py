"""When a rollout advances, holds or rolls back, by "The decision" in docs/rollouts.md."""

from dataclasses import replace

import pytest

from kit.decisions import DAY, HOUR, MINUTE, NOW, enough, gate_blocks, gate_passes, policy, state_at, streak
from seatrial.evaluators.rollout.decision import UNEQUAL_LABELS, blockers, decide
from seatrial.evaluators.rollout.evidence import ArmUsage, ComparedGroup, ComparedSignal, FailureCount, StageEvidence
from seatrial.evaluators.rollout.signals import MISSED_BY_MODELS
from seatrial.evaluators.rollout.state import NOT_STARTED, RolloutState

ADVANCES, HOLDS, CLEARED, ROLLS_BACK = "advances", "holds", "cleared", "rolled_back"
ARGO = {"router": {"external": "argo"}}
GUARDED = {"guards": [{"name": "latency", "prometheus": "p", "query": "q", "at_most": 1}]}
PROBED, PROBES_ALONE = {"probes": {"suite": "s"}}, {"probes": {"suite": "s", "promote": True}}
APPROVAL = {"stages": [{"weight": 5, "approval": True}]}
NEW, STARTED, ENOUGH, NOTHING = RolloutState(began=NOW), state_at(), enough(), StageEvidence()


def decided(evidence=ENOUGH, state=STARTED, gate=gate_passes, **rules):
    new = decide(policy(**rules), state, evidence, NOW, gate)
    assert new.reason
    assert new.ended == (NOW if new.ending else None)
    return new


def outcome(evidence=ENOUGH, state=STARTED, gate=gate_passes, **rules):
    new = decided(evidence, state, gate, **rules)
    return new.ending or {state.stage: CLEARED if new.cleared else HOLDS, state.stage + 1: ADVANCES}[new.stage]


def split(candidates, controls):
    return enough(candidate=FailureCount(0, candidates), control=FailureCount(0, controls))


def probed(scenarios, difference, rounds=1):
    totals = {f"s{i}": (difference * rounds, rounds) for i in range(scenarios)}
    return state_at(probed=totals, guards={"probes": streak(clean=3)})


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, ADVANCES),
        ({"admission": {"evaluation": "e", "profile": "p"}}, ADVANCES),
        (ARGO, CLEARED),
        ({**ARGO, "stages": ["shadow", 5]}, ADVANCES),
    ],
)
def test_an_admitted_rollout_starts_unless_a_controller_must_give_it_traffic(rules, expected):
    assert outcome(NOTHING, NEW, **rules) == expected


def test_a_rollout_that_the_gate_does_not_admit_halts_without_blame():
    new = decided(NOTHING, NEW, gate_blocks)
    assert (new.stage, new.ending, new.faulted, gate_blocks() in new.reason) == (NOT_STARTED, "halted", False, True)


@pytest.mark.parametrize(
    "state",
    [
        pytest.param(RolloutState(began=NOW, paused=True), id="paused before admission"),
        pytest.param(RolloutState(began=NOW, cleared=True), id="admitted already"),
        pytest.param(state_at(since=None), id="not routed yet"),
        pytest.param(state_at(3, ending="promoted"), id="ended"),
    ],
)
def test_nothing_is_decided_outside_a_running_stage(state):
    assert decide(policy(), state, enough(harm=1e9), NOW, gate_blocks) == state


@pytest.mark.parametrize(
    ("alpha", "safe", "expected"),
    [(0.05, 20, ADVANCES), (0.05, 19.99, HOLDS), (0.01, 100, ADVANCES), (0.01, 99, HOLDS)],
)
def test_it_advances_when_safe_reaches_one_over_alpha(alpha, safe, expected):
    assert outcome(enough(safe=safe), alpha=alpha) == expected


@pytest.mark.parametrize(
    ("rules", "harm", "expected"),
    [
        ({}, 60, ROLLS_BACK),
        ({}, 59.9, HOLDS),
        ({"stages": [5]}, 20, ROLLS_BACK),
        ({"stages": [5]}, 19.9, HOLDS),
        ({"alpha": 0.01}, 300, ROLLS_BACK),
        ({"alpha": 0.01}, 299, HOLDS),
    ],
)
def test_it_rolls_back_when_harm_reaches_the_tested_stages_over_alpha(rules, harm, expected):
    assert outcome(enough(safe=1, harm=harm), **rules) == expected


@pytest.mark.parametrize("waiting", [{}, {"paused": True}, {"cleared": True}, {"router_error": "down"}])
@pytest.mark.parametrize("evidence", [enough(harm=60), enough(windows=streak("breach", "breach"))])
@pytest.mark.parametrize(("irreversible", "ending"), [(False, "rolled_back"), (True, "halted")])
def test_evidence_against_the_candidate_ends_it_in_every_state(waiting, evidence, irreversible, ending):
    new = decided(evidence, state_at(**waiting), irreversible=irreversible)
    assert (new.ending, new.faulted, new.evidence) == (ending, True, evidence)


@pytest.mark.parametrize("stages", [[{"weight": 5, "guard_only": True}], ["shadow"]])
def test_an_untested_stage_has_guards_only(stages):
    assert outcome(enough(safe=0, harm=1e9), stages=stages) == ADVANCES
    assert outcome(enough(windows=streak("breach", "breach")), stages=stages) == ROLLS_BACK


@pytest.mark.parametrize("rules", [{}, ARGO])
def test_full_traffic_is_promoted_on_its_guards(rules):
    assert outcome(enough(safe=0, harm=1e9), state_at(3), **rules) == "promoted"


@pytest.mark.parametrize(
    ("measures", "expected", "alerts"),
    [
        ("", HOLDS, False),
        ("clean clean", HOLDS, False),
        ("clean clean clean", ADVANCES, False),
        ("clean clean clean breach", HOLDS, False),
        ("breach clean breach", HOLDS, False),
        ("breach clean clean clean", ADVANCES, False),
        ("breach breach", ROLLS_BACK, False),
        ("breach breach clean clean clean", ROLLS_BACK, False),
        ("shared shared", HOLDS, True),
        ("clean clean clean unknown", HOLDS, True),
    ],
)
@pytest.mark.parametrize("source", ["windows", "guard", "probes"])
def test_three_clean_measures_advance_and_two_breaches_in_a_row_roll_back(source, measures, expected, alerts):
    measured = replace(streak(*measures.split()), at=NOW if measures else 0)
    evidence, state, rules = {
        "windows": (enough(windows=measured), STARTED, {}),
        "guard": (ENOUGH, state_at(guards={"latency": measured} if measures else {}), GUARDED),
        "probes": (ENOUGH, state_at(guards={"probes": measured}), PROBED),
    }[source]
    assert outcome(evidence, state, **rules) == expected
    assert bool(decided(evidence, state, **rules).alert) == alerts


@pytest.mark.parametrize(("ago", "expected"), [(90, ADVANCES), (91, HOLDS)])
@pytest.mark.parametrize("age", [HOUR, 2 * DAY])
def test_a_guard_whose_reading_is_out_of_date_holds_but_does_not_end_the_stage(age, ago, expected):
    state = state_at(age=age, guards={"latency": streak(clean=3, at=NOW - ago)})
    assert outcome(state=state, **GUARDED) == expected


@pytest.mark.parametrize("source", ["traces", "probes", "guards"])
def test_a_source_that_cannot_be_read_holds(source):
    assert outcome(state=state_at(troubles={source: "it is not being read"})) == HOLDS


@pytest.mark.parametrize(("ago", "expected"), [(10 * MINUTE, ADVANCES), (10 * MINUTE - 1, HOLDS)])
def test_the_cooldown_runs_from_the_stages_start_and_from_any_breach(ago, expected):
    recovered = streak("breach", "clean", "clean", "clean", at=NOW - ago)
    assert outcome(state=state_at(age=ago)) == expected
    assert outcome(enough(windows=recovered)) == expected
    assert outcome(state=state_at(guards={"latency": replace(recovered, at=NOW)}), **GUARDED) == expected
    with_probes = probed(200, 0)
    assert outcome(enough(windows=recovered), with_probes, **PROBES_ALONE) == expected


@pytest.mark.parametrize(
    ("weight", "candidates", "controls", "expected"),
    [
        (5, 150, 2850, ADVANCES),
        (5, 300, 2700, HOLDS),
        (5, 50, 2950, HOLDS),
        # With n conversations all on one side of an even split, the evidence is 2^n / (n + 1), and 1,000 is too much.
        (50, 13, 0, ADVANCES),
        (50, 14, 0, HOLDS),
        (99, 500, 500, HOLDS),
    ],
)
def test_a_split_that_is_not_true_to_the_weight_holds_and_alerts(weight, candidates, controls, expected):
    assert outcome(split(candidates, controls), stages=[weight]) == expected
    assert bool(decided(split(candidates, controls), stages=[weight]).alert) == (expected == HOLDS)


def test_a_weight_that_the_router_has_not_confirmed_holds():
    assert outcome(state=state_at(router_error="down")) == HOLDS


def test_a_gate_that_blocks_holds_and_takes_back_a_clearance():
    new = decided(state=state_at(cleared=True), gate=gate_blocks)
    assert (new.stage, new.ending, new.cleared, gate_blocks() in new.reason) == (0, None, False, True)


def test_the_gate_is_not_asked_while_evidence_is_lacking():
    assert outcome(NOTHING, gate=lambda: pytest.fail("asked")) == HOLDS


@pytest.mark.parametrize(
    ("age", "on_timeout", "ending", "alerts"),
    [
        (DAY, "roll_back", None, False),
        (DAY + 1, "roll_back", "rolled_back", False),
        (DAY, "hold", None, False),
        (DAY + 1, "hold", None, True),
    ],
)
def test_a_stage_that_is_inconclusive_past_its_timeout_does_not_blame_the_candidate(age, on_timeout, ending, alerts):
    new = decided(NOTHING, state_at(age=age), on_timeout=on_timeout)
    assert (new.stage, new.ending, bool(new.alert), new.faulted) == (0, ending, alerts, False)


def test_the_timeout_does_not_hide_an_earlier_alert():
    early, late = (decided(split(300, 2700), state_at(age=age), on_timeout="hold") for age in (HOUR, 2 * DAY))
    assert late.alert == early.alert


@pytest.mark.parametrize(("changes", "rules"), [({"paused": True}, {}), ({}, APPROVAL), ({}, ARGO)])
def test_a_stage_with_all_its_evidence_waits_for_a_person_or_a_controller_however_long(changes, rules):
    waiting = state_at(age=2 * DAY, alert="an old one", **changes)
    new = decided(state=waiting, **rules)
    assert (new.stage, new.ending, new.cleared, new.alert) == (0, None, True, None)
    assert new.reason != waiting.reason


def test_a_hold_keeps_the_evidence_and_gives_a_new_reason():
    new = decided(enough(safe=3))
    assert (new.evidence, new.reason != STARTED.reason) == (enough(safe=3), True)


# By the formulas in docs/rollouts.md, `safe` reaches 20 at 106 ties, and `harm` reaches 60 at 11 losses.
@pytest.mark.parametrize(
    ("state", "rules", "expected"),
    [
        (probed(106, 0), PROBES_ALONE, ADVANCES),
        (probed(105, 0), PROBES_ALONE, HOLDS),
        (probed(106, 0), PROBED, HOLDS),
        (probed(1, 1, rounds=500), PROBES_ALONE, HOLDS),
        (probed(11, -1), PROBED, ROLLS_BACK),
        (probed(10, -1), PROBED, HOLDS),
        (probed(11, -1, rounds=3), PROBED, ROLLS_BACK),
        (probed(10, -1, rounds=3), PROBED, HOLDS),
    ],
)
def test_a_probed_scenario_is_one_pair_and_promotes_only_by_choice(state, rules, expected):
    assert outcome(NOTHING, state, **rules) == expected


def test_traffic_counts_against_a_candidate_that_probes_alone_would_promote():
    assert outcome(enough(harm=60), probed(200, 0), **PROBES_ALONE) == ROLLS_BACK
    assert outcome(enough(windows=streak("breach", "breach")), probed(200, 0), **PROBES_ALONE) == ROLLS_BACK
    assert decided(enough(windows=streak("shared")), probed(1, 0), **PROBES_ALONE).alert


def test_a_promotion_on_probes_alone_is_labelled_so():
    assert "probes" in decided(NOTHING, probed(200, 0), **PROBES_ALONE).reason
    assert "probes" not in decided(ENOUGH, probed(200, 0), **PROBED).reason


def test_the_record_tells_a_weaker_ground_from_a_stronger_one():
    assert decided(NOTHING, NEW).reason != decided(NOTHING, NEW, admission={"evaluation": "e", "profile": "p"}).reason
    assert decided().reason != decided(stages=[{"weight": 5, "guard_only": True}]).reason
    assert decided(NOTHING, NEW, **ARGO).reason != NEW.reason


UNCHECKED = "the budget for cost cannot be checked, since most of the {}'s outcomes do not report it"


@pytest.mark.parametrize(
    ("budgets", "candidate", "control", "alert"),
    [
        ({"cost": "1.5x"}, ArmUsage(3), ArmUsage(2), None),
        ({"cost": "3x"}, ArmUsage(2.1), ArmUsage(0.7), None),
        ({"cost": "1.5x"}, ArmUsage(3.1), ArmUsage(2), "its cost of 3.1 is over the budget of 1.5x the control's 2"),
        ({"cost": "3"}, ArmUsage(2), ArmUsage(), None),
        ({"cost": "3"}, ArmUsage(4), ArmUsage(9), "its cost of 4 is over the budget of 3"),
        ({"cost": "3"}, ArmUsage(), ArmUsage(2), UNCHECKED.format("candidate")),
        ({"cost": "1.5x"}, ArmUsage(1), ArmUsage(), UNCHECKED.format("control")),
        ({"latency_p95": "2s"}, ArmUsage(None, 3), ArmUsage(), "its latency_p95 of 3s is over the budget of 2s"),
        (
            {"cost": "1", "latency_p95": "2x"},
            ArmUsage(2, 3),
            ArmUsage(1, 1),
            "its cost of 2 is over the budget of 1; its latency_p95 of 3s is over the budget of 2x the control's 1s",
        ),
    ],
)
def test_a_stage_that_is_not_shown_to_be_within_its_budgets_waits_for_a_person(budgets, candidate, control, alert):
    new = decided(enough(candidate_usage=candidate, control_usage=control), state_at(over_budget=True), budgets=budgets)
    assert (new.stage, new.cleared, new.over_budget, new.alert) == (
        (0, True, True, alert) if alert else (1, False, False, None)
    )
    assert new.reason.endswith(f"no worse than the control by 0.05, but {alert}" if alert else "by 0.05")


def test_a_stage_that_lacks_evidence_again_is_no_longer_over_its_budget():
    assert decided(NOTHING, state_at(over_budget=True)).over_budget is False


@pytest.mark.parametrize(("services", "expected"), [(("shop",), ADVANCES), (("shop", "mail"), HOLDS)])
def test_a_second_service_with_an_arms_version_holds_the_stage(services, expected):
    state = state_at(services={"candidate": services})
    assert outcome(state=state) == expected
    assert ("come from both 'shop' and 'mail'" in (decided(state=state).alert or "")) == (expected == HOLDS)


def test_a_cleared_stage_is_held_again_once_a_guards_reading_is_out_of_date():
    new = decided(state=state_at(cleared=True, guards={"latency": streak(clean=3)}), **GUARDED)
    assert (new.stage, new.cleared, new.reason) == (0, False, "latency: its last reading is out of date")


def with_signal(standing, name="csat", candidate=4.0, control=5.0, is_flag=False):
    return enough(signals=(ComparedSignal(name, is_flag, candidate, control, standing),))


@pytest.mark.parametrize(
    ("evidence", "expected", "reason"),
    [
        (with_signal("no_worse"), ADVANCES, "no worse than the control"),
        (ENOUGH, HOLDS, "the signal csat has not been reported by both arms"),
        (with_signal("no_worse", candidate=None), HOLDS, "has not been reported by both arms"),
        (with_signal("no_worse", control=None), HOLDS, "has not been reported by both arms"),
        (with_signal("no_worse", is_flag=True), HOLDS, "is a flag, so its margin is a share"),
        (with_signal("reported_unequally"), HOLDS, "far more often than the other"),
        (with_signal("open"), HOLDS, "is not yet shown to be within 1 of the control's"),
        (with_signal("past_the_margin"), ROLLS_BACK, "margin of 1: csat is 4 against the control's 5"),
    ],
)
def test_a_declared_signal_must_be_shown_to_be_within_its_margin(evidence, expected, reason):
    signals = {"csat": {"higher_is_better": True, "margin": 1}}
    assert outcome(evidence, signals=signals) == expected
    assert reason in decided(evidence, signals=signals).reason


def test_a_built_in_signal_that_is_clearly_worse_makes_the_stage_wait_for_a_person():
    evidence = with_signal("clearly_worse", "turns")
    new = decided(evidence)
    assert (new.stage, new.over_budget, new.alert) == (0, True, "turns is 4 against the control's 5")
    early = decided(replace(evidence, safe=1))
    assert early.alert == "the candidate is clearly worse on turns, so the stage will wait for a person"


@pytest.mark.parametrize(("missed", "share"), [(0, None), (0.125, None), (0.2, "40%"), (0.6, "100%")])
def test_a_stage_waits_for_a_person_if_the_models_missed_over_a_quarter_of_their_sample(missed, share):
    traces = {"clean": "success", "rules": "rules.yaml", "models": {"sample": 0.5, "reader": "local", "max_tokens": 9}}
    new = decided(with_signal("open", MISSED_BY_MODELS, missed), traces=traces)
    assert new.alert == (share and f"the models missed about {share} of the traces that they were to read")


@pytest.mark.parametrize(
    ("stage", "earlier", "over_budget"), [(3, ArmUsage(1), True), (3, ArmUsage(), False), (2, ArmUsage(1), False)]
)
def test_at_full_traffic_a_budget_goes_by_what_the_control_spent_before(stage, earlier, over_budget):
    arms = {"candidate": FailureCount(0, 1500), "control": FailureCount(0, 1500)}
    evidence = enough(**arms, candidate_usage=ArmUsage(3), control_usage=ArmUsage(3))
    assert decided(evidence, state_at(stage, earlier_usage=earlier), budgets={"cost": "2x"}).over_budget == over_budget


def labelled(candidates, controls, candidates_without, controls_without):
    without = {"candidate_without_label": candidates_without, "control_without_label": controls_without}
    return replace(split(candidates, controls), **without)


@pytest.mark.parametrize(
    ("evidence", "state", "expected", "alert"),
    [
        pytest.param(labelled(150, 2850, 150, 2850), STARTED, ADVANCES, None, id="equally often"),
        pytest.param(labelled(50, 2850, 250, 2850), STARTED, HOLDS, UNEQUAL_LABELS, id="far less often"),
        pytest.param(labelled(250, 2850, 50, 2850), STARTED, HOLDS, UNEQUAL_LABELS, id="far more often"),
        pytest.param(labelled(120, 2850, 180, 2850), STARTED, HOLDS, None, id="perhaps by chance"),
        pytest.param(labelled(120, 2850, 180, 2850), state_at(cleared=True), ADVANCES, None, id="after it passed"),
    ],
)
def test_a_sample_of_labels_must_be_fair_to_both_arms(evidence, state, expected, alert):
    new = decided(evidence, state, labels="sampled")
    assert (outcome(evidence, state, labels="sampled"), new.alert) == (expected, alert)
    assert list(blockers(policy(labels="sampled"), new)) == ([alert] if alert else [])


@pytest.mark.parametrize(("with_label", "without", "alerts"), [(10, 140, True), (75, 75, False), (1, 2, False)])
def test_a_rollout_alerts_when_most_conversations_lack_the_label_that_all_should_have(with_label, without, alerts):
    evidence = replace(labelled(with_label, 19 * with_label, without, 19 * without), safe=1)
    assert (decided(evidence).alert or "").startswith("most conversations have no label") == alerts


def test_a_tenant_that_is_shown_to_be_worse_off_rolls_the_rollout_back():
    groups = tuple(ComparedGroup("tenant", name, FailureCount(9, 10), FailureCount(0, 90)) for name in "ab")
    new = decided(enough(worse_groups=groups))
    assert (new.ending, new.faulted) == (ROLLS_BACK, True)
    assert new.reason == f"it is worse for {groups[0]}; and for {groups[1]}"


def test_traces_from_two_services_hold_the_stage():
    new = decided(state=state_at(services={"candidate": ("shop", "search")}))
    assert (new.stage, new.cleared, new.alert) == (0, False, new.reason)
    assert "the candidate's version come from both 'shop' and 'search'" in new.reason
    assert outcome(state=state_at(services={"candidate": ("shop",)})) == ADVANCES
