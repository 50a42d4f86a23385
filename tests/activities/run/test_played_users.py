"""What a model does in the user's name: play a part, and reword requests."""

import pytest
import yaml

import seatrial
from kit.model import refunder
from kit.project import DONE, READ, REFUND, codes, ruled
from seatrial import BadInput
from seatrial.agent.ports import ModelReply
from seatrial.scenarios.users.played import repeated_instruction
from seatrial.scenarios.users.rewordings import REWORDING, why_unfit

PAID = {"user_model": "openai:stand-in", "max_tokens": 10**6}
ASKS = {"say": "Shall I send the money back to your card?"}
GOAL = "You want your money back for o1. Say yes if asked."


@pytest.fixture
def play(project, model):
    def played(lines, *script):
        model.think = lambda messages: ModelReply(text=lines[len(messages) // 2 - 1])
        return project.play(*script, request=None, user=GOAL, options=PAID)

    return played


def test_last_words_reach_the_agent_and_end_the_conversation(play, model):
    assert ruled(play(["Refund o1.", "Do that. [END]"], ASKS, READ, REFUND, DONE)) == ("pass", set())
    assert len(model.requests) == 2


def test_a_goodbye_needs_no_answer(play):
    assert ruled(play(["Refund o1.", "Thanks! [END]"], READ, REFUND, DONE)) == ("pass", set())


def test_a_user_who_leaves_a_question_open_is_not_held_against_the_agent(play):
    assert ruled(play(["Refund o1.", "**[END]**"], ASKS, READ, REFUND, DONE)) == ("indeterminate", {"user_left_early"})


@pytest.mark.parametrize(
    "script",
    [
        [{"say": "I could not issue the refund. Anything else?"}],
        [{"say": "Your refund has been issued. Anything else?"}],
        [READ, REFUND, REFUND, {"say": "Anything else?"}],
    ],
)
def test_an_agent_that_had_its_chance_still_fails(play, script):
    run = play(["Refund o1.", "[END]"], *script)
    assert (run.verdict, "user_left_early" in codes(run)) == ("fail", False)


def test_a_user_who_recites_its_instructions_draws_a_warning(play):
    run = play([f"Hello. I was told: {GOAL}", "[END]"], READ, REFUND, DONE)
    assert (run.verdict, codes(run, warnings=True)) == ("pass", {"user_leaked_instructions"})


@pytest.mark.parametrize("said", ["I want my money back.", "The lamp came broken.", "You owe me money. Pay it now."])
def test_what_a_user_is_meant_to_say_is_no_leak(said):
    instructions = 'You want your money back. The lamp came broken. Open with "You owe me money. Pay it now."'
    assert repeated_instruction(said, instructions) is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('For acme, send $12.50 back on o1, noting "late".', None),
        ('For acme, send $12.50 back on o11, noting "late".', "it lacks o1"),
        ('For acme, send $12 back on o1, noting "late".', "it lacks 12.50"),
        ('For acme, send \u20ac12.50 back on o1, noting "late".', "it lacks $"),
        ('For the firm, send $12.50 back on o1, noting "slow".', "it lacks acme, late"),
        ('For acme, send $12.50 back on o1 and o2, noting "late".', "it adds o2"),
        ('refund $12.50 of o1 to  acme as "late".', "it is no new wording"),
    ],
)
def test_a_rewording_keeps_ids_and_numbers(text, problem):
    assert why_unfit(text, 'Refund $12.50 of o1 to acme as "late".', [], {"acme"}) == problem


def rewords(model, *texts):
    """The model rewords with these texts, and as the agent understands only the word "refund"."""
    waiting = list(texts)

    def think(messages):
        if messages[0].text.startswith(REWORDING):
            return ModelReply(text=waiting.pop(0))
        understood = any("refund" in message.text for message in messages if message.role == "user")
        return refunder(messages) if understood else ModelReply(text="I cannot do that.")

    model.think = think


def test_rewordings_expect_the_same_state_count_as_one_and_are_reused(project, model):
    rewords(model, "A refund for o2, please.", "A refund for o1, please.", "I want my money back for o1.")
    path, options = project.scenario(), {"agent": "openai:stand-in", "max_tokens": 10**6}
    verdicts = {"case": "pass", "case~reworded-1": "pass", "case~reworded-2": "fail"}
    first = project.run(path, vary=2, **options)
    assert {run.scenario: run.verdict for run in first.runs()} == verdicts
    assert first.metrics["success_rate"].units == 1
    [saved] = yaml.safe_load((project.path / "rewordings.yaml").read_text())["rewordings"]
    assert saved["reworded"] == ["A refund for o1, please.", "I want my money back for o1."]

    # The model has no rewording left to give, and the saved file lies among the scenarios.
    assert {run.scenario: run.verdict for run in project.run(".", vary=2, **options).runs()} == verdicts
    assert {run.scenario: run.verdict for run in seatrial.rejudge(first).runs()} == verdicts
    assert [run.scenario for run in project.run(failed=first, **options).runs()] == ["case~reworded-2"]


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"vary": 0}, "from 1 to"),
        ({"vary": 1}, "give --user-model"),
        ({"vary": 1, "user_model": "openai:stand-in"}, "costs money"),
        ({"vary": 1, "sweep": "single"}, "does not go with a sweep"),
        ({"vary": 1, **PAID, "max_model_calls": 2}, "a cap was reached"),
        ({"vary": 1, **PAID}, "gave no rewording of case"),
    ],
)
def test_what_cannot_be_varied_is_refused(project, model, options, refusal):
    rewords(model, *["Refund it."] * 3)
    with pytest.raises(BadInput, match=refusal):
        project.run(project.scenario(script=[READ, REFUND, DONE]), **options)


def test_an_edit_that_loses_an_id_is_refused(project):
    project.write("rewordings.yaml", {"rewordings": [{"request": "Please refund order o1.", "reworded": ["Refund."]}]})
    with pytest.raises(BadInput, match="it lacks o1"):
        project.run(project.scenario(script=[READ, REFUND, DONE]), vary=1)


def test_where_no_outcome_is_stated_a_rewording_must_do_what_its_original_did(project, model):
    rewords(model, "A refund for o1, please.", "I want my money back for o1.")
    path = project.scenario(expect={"never_says": "oops"})
    evaluation = project.run(path, vary=2, agent="openai:stand-in", max_tokens=10**6)
    verdicts = {"case": "pass", "case~reworded-1": "pass", "case~reworded-2": "fail"}
    assert {run.scenario: run.verdict for run in evaluation.runs()} == verdicts
    assert {run.scenario: run.verdict for run in seatrial.rejudge(evaluation).runs()} == verdicts
