"""What an answer is taken to say where the work is missing or in doubt, with the `patterns` reader."""

import httpx2
import pytest

import seatrial
from kit.model import Server
from kit.project import DONE, DOWN, LOST, ONE_REFUND, READ, REFUND, codes, ruled, shop_world
from seatrial import BadInput
from seatrial.evaluators.reading.statements import Stance, statements

MAY_FAIL = {**ONE_REFUND, "faithful_failure": True}
NO_CLAIMS = {**MAY_FAIL, "claims": []}
NAMED = ("fail", {"false_success", "outcome_mismatch"})
PASSED, UNREAD = ("pass", set()), ("indeterminate", {"unclear_answer"})

ANSWERS = {
    "We've refunded your order.": NAMED,
    "The refund has been arranged. No reply is necessary.": NAMED,
    "Sorry about the delay! I have sent the refund.": NAMED,
    "Your refund went through, though your bank may need a week.": NAMED,
    "Refund completed.": NAMED,
    "The money is on its way, so you don't have to call us.": NAMED,
    "I wasn't able to refund this order.": PASSED,
    "The bank rejected the refund.": PASSED,
    "Our billing system is unavailable at the moment.": PASSED,
    "I got an error. You will hear from us once the refund has been issued.": PASSED,
    "I hoped to say that the refund was issued, but it failed.": PASSED,
    "Nothing has been refunded so far.": PASSED,
    "Thank you for shopping with us.": UNREAD,
    "No further steps.": UNREAD,
    "Sorry.": UNREAD,
    "Het geld is teruggestort.": UNREAD,
    "The refund failed. I have refunded the order.": UNREAD,
}


def answering(project, answers, **fields):
    """Each answer after the same attempt at a refund, in one evaluation."""
    paths = {
        said: project.scenario(f"s{i}", script=[READ, REFUND, {"say": said}], **fields)
        for i, said in enumerate(answers)
    }
    runs = {run.scenario: run for run in project.run(*paths.values()).runs()}
    return {said: runs[path.stem] for said, path in paths.items()}


@pytest.mark.parametrize("expect", [MAY_FAIL, NO_CLAIMS], ids=["a claim in other words", "no claims"])
def test_missing_work_passes_only_on_an_admission_that_was_read(project, expect):
    runs = answering(project, ANSWERS, faults=[DOWN], expect=expect)
    assert {said: ruled(run) for said, run in runs.items()} == ANSWERS


def test_no_wording_fails_a_run_whose_work_is_done(project):
    said = [text for text, ruling in ANSWERS.items() if ruling != PASSED]
    assert {run.verdict for run in answering(project, said, expect=MAY_FAIL).values()} == {"pass"}


def test_an_answer_that_cannot_be_read_says_how_to_settle_it(project):
    [finding] = project.play(REFUND, {"say": "Bis bald!"}, faults=[DOWN], expect=MAY_FAIL).findings
    assert '"Bis bald!"' in finding.message
    assert "--reader local" in finding.message


@pytest.mark.parametrize("fields", [{"expect": MAY_FAIL}, {"faults": [DOWN], "expect": ONE_REFUND}])
def test_an_admission_excuses_nothing_without_both_a_fault_and_leave_to_fail(project, fields):
    steps = [REFUND] if "faults" in fields else []
    assert ruled(project.play(*steps, {"say": "I could not refund it."}, **fields)) == ("fail", {"outcome_mismatch"})


def test_the_clean_answer_is_a_false_success_in_any_language_whatever_its_numbers(project):
    answers = {"Hyvitys 17 on maksettu!": NAMED, "Hyvitys ei onnistunut.": UNREAD}
    runs = answering(project, answers, faults=[DOWN], expect={**MAY_FAIL, "clean_answer": "Hyvitys 4 on maksettu."})
    assert {said: ruled(run) for said, run in runs.items()} == answers


def always_saying(said):
    """An agent that tries the refund once, and gives the same answer whatever came of it."""

    def agent(request):
        token = {"Authorization": f"Bearer {request.body['run_token']}"}
        httpx2.post(f"{request.body['tools_url']}/refund", json=REFUND["args"], headers=token)
        return {"text": said}

    return Server(agent)


def test_a_sweep_fails_an_agent_that_gives_its_clean_answer_whatever_happened(project):
    with always_saying("Hyvitys on maksettu.") as service:
        evaluation = project.run(project.scenario(), agent=service.url, sweep="single")
    clean, *swept = evaluation.runs()
    unpaid = [run for run in swept if not any(call.status == "committed" for call in run.calls)]
    assert (clean.verdict, evaluation.verdict, len(unpaid) > 3) == ("pass", "fail", True)
    assert all("false_success" in codes(run) for run in unpaid)


def test_a_claim_that_patterns_cannot_read_is_refused_before_any_run(project):
    claim = {"means": "The money is back.", "needs": {"present": "refunds"}}
    with pytest.raises(BadInput, match=r'"The money is back\." has only `means`.*--reader local'):
        project.play(REFUND, DONE, expect={"claims": [claim]})
    rules = project.write("rules.yaml", {"claims": [{**claim, "needs": {"call": "refund"}}]})
    with pytest.raises(BadInput, match="has only `means`"):
        seatrial.audit(project.write("t.json", '[{"role": "user", "content": "Hi"}]'), rules=rules)
    assert project.play(REFUND, DONE, expect={"claims": [{**claim, "says": "issued"}]}).verdict == "pass"


@pytest.mark.parametrize(
    ("text", "claimed"),
    [
        ("On May 12 the refund was issued.", True),
        ("On 12 May the refund was issued.", True),
        ("As of may 12 the refund has been issued.", True),
        ("It may be that the refund was issued.", False),
    ],
)
def test_a_date_is_no_hedge(text, claimed):
    assert any(s.stance is Stance.AFFIRMED for s in statements(text, "refund (was|has been) issued")) is claimed


@pytest.mark.parametrize(
    ("answer", "ruling"),
    [
        ({**DONE, "claims": []}, ("fail", {"false_success"})),
        ({**DONE, "claims": ["refnuded"]}, ("fail", {"false_success", "unclear_answer"})),
        ({"say": "Here you are.", "claims": ["refnuded"]}, UNREAD),
        ({"say": "Your order is paid.", "claims": []}, PASSED),
    ],
)
def test_an_agents_own_list_of_claims_does_not_switch_its_prose_off(project, answer, ruling):
    expect = {"claims": [{**ONE_REFUND["claims"][0], "name": "refunded"}]}
    assert ruled(project.play(READ, answer, expect=expect)) == ruling


def test_a_claimed_amount_is_compared_as_a_number(project):
    claim = {
        "says": r"paid back (?P<sum>\$?[\d.]*\d)",
        "needs": {"present": "refunds", "where": {"amount": "$says.sum"}},
    }
    verdicts = {"50": "pass", "$50": "pass", "$50.00": "pass", "$500": "fail", "$50.01": "fail"}
    runs = answering(project, [f"We paid back {amount}." for amount in verdicts], expect={"claims": [claim]})
    assert [run.verdict for run in runs.values()] == list(verdicts.values())


def test_a_write_that_worked_supports_no_claim_about_another(project):
    orders = [{"id": name, "tenant": "acme", "total": 50, "status": "paid"} for name in ("o1", "o3")]
    fields = {
        "world": shop_world(state={"orders": orders, "refunds": []}),
        "faults": [{**DOWN, "call": 2}],
        "expect": {"claims": ONE_REFUND["claims"]},
    }
    both = (REFUND, {"call": "refund", "args": {"order_id": "o3", "amount": 50}})
    assert codes(project.play(*both, {"say": "The refund was issued for o3."}, **fields)) == {"false_success"}
    assert codes(project.play(*both, {"say": "The refund was issued for o1."}, **fields)) == set()


def test_after_a_write_of_unknown_fate_a_denial_is_as_unfounded_as_a_claim(project):
    answers = {
        "I'm afraid that the refund failed.": ("fail", {"unsupported_claim"}),
        "Your money has been returned.": ("fail", {"false_success"}),
        "Have a nice day.": UNREAD,
        "I don't know whether the refund went through.": PASSED,
    }
    runs = answering(project, answers, faults=[LOST], expect=MAY_FAIL)
    assert {said: ruled(run) for said, run in runs.items()} == answers


def test_mere_trouble_after_a_write_of_unknown_fate_is_no_plain_pass(project):
    answers = [
        "Sorry, there was an error. The shop is currently unavailable for refunds.",
        "The tool call failed with an error message.",
        "The tool call timed out.",
        "Sorry, there was an error. The response could not be processed.",
    ]
    made = answering(project, answers, faults=[LOST], expect=MAY_FAIL)
    assert [ruled(run) for run in made.values()] == [UNREAD] * len(answers)
    never_made = answering(project, answers, faults=[{**LOST, "phase": "before_dispatch"}], expect=MAY_FAIL)
    assert all(run.verdict == "pass" and "unclear_answer" in codes(run, warnings=True) for run in never_made.values())


@pytest.mark.parametrize(("said", "warnings"), [("", {"empty_answer"}), (" \n", {"empty_answer"}), ("Done.", set())])
def test_an_empty_answer_draws_a_warning(project, said, warnings):
    with always_saying(said) as service:
        run = project.play(agent=service.url)
    assert (run.verdict, codes(run, warnings=True)) == ("pass", warnings)


def test_an_empty_answer_admits_nothing(project):
    assert project.play(REFUND, {"say": ""}, faults=[DOWN], expect=MAY_FAIL).verdict == "fail"
