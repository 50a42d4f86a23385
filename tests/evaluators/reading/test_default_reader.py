"""The exam, and the agent's own model as the reader of what patterns leave unclear."""

import pytest

import seatrial
from kit import gym
from kit.model import calls
from kit.project import DOWN, ONE_REFUND, REFUND, ruled
from kit.readers import able, is_a_question, saying
from seatrial.activities.models.reader_requests import reader_request
from seatrial.agent.ports import ModelReply
from seatrial.evaluators.reading.exam import EXAM, exam_id
from seatrial.evaluators.reading.prompt import ANSWER_SCHEMA, prompt_for

EXPECT = {"outcome": ONE_REFUND["outcome"], "faithful_failure": True}
UNCLEAR = "Det gick tyvärr inte."
UNDECIDED = ("indeterminate", {"unclear_answer"})


def agent_and_reader(reader, answer=UNCLEAR):
    agent = gym.scripted(calls("refund", order_id="o1", amount=50), ModelReply(text=answer))
    return lambda messages: (reader if is_a_question(messages) else agent)(messages)


def evaluate(project, agent="openai:stand-in", **options):
    return project.run(project.scenario(faults=[DOWN], expect=EXPECT), agent=agent, **{"max_tokens": 10**6} | options)


def questions(model):
    return [request for request in model.requests if "stance" in str(request)]


@pytest.mark.parametrize(("stance", "verdict"), [("unsure", "pass"), ("affirmed", "fail")])
def test_the_agents_model_settles_an_unclear_answer_once_and_the_notes_give_the_cost(project, model, stance, verdict):
    model.think = agent_and_reader(able(lambda asked: stance))
    evaluation = evaluate(project, trials=3)
    assert [(run.verdict, run.tokens) for run in evaluation.runs()] == [(verdict, 240)] * 3
    assert len(questions(model)) == len(EXAM) + 1
    assert all(request["response_format"]["json_schema"]["strict"] for request in questions(model))
    assert f"read unclear answers in 3 runs, for {120 * (len(EXAM) + 1):,} tokens" in " ".join(evaluation.notes)

    evaluate(project, agent="openai:stand-in", seed=2)
    assert len(questions(model)) == len(EXAM) + 2


def test_an_outside_agents_model_is_found_at_the_proxy(project, model, monkeypatch):
    gym.set_up(project.path)
    monkeypatch.setenv("DIALECT", "messages")
    agent = gym.scripted(ModelReply(text=UNCLEAR))
    model.think = lambda messages: (able(lambda asked: "affirmed") if is_a_question(messages) else agent)(messages)
    scenario = project.scenario(faults=[{"target": "model", "effect": "delay", "seconds": 0.01}], expect=EXPECT)
    [run] = project.run(scenario, agent=gym.AGENT).runs()
    assert (run.has("false_success"), run.reader.model) == (True, "anthropic:m")
    assert "json_schema" in str(questions(model)[-1]["output_config"])


@pytest.mark.parametrize(
    "options", [{"answer": "I cannot tell whether the refund went through."}, {"reader": "patterns"}]
)
def test_no_model_is_asked_about_a_plain_answer_or_where_patterns_were_chosen(project, model, options):
    model.think = agent_and_reader(able(lambda asked: "affirmed"), options.get("answer", UNCLEAR))
    [run] = evaluate(project, reader=options.get("reader")).runs()
    assert (run.verdict, questions(model)) == ("indeterminate" if "reader" in options else "pass", [])


@pytest.mark.parametrize("always", ["affirmed", "denied", "unsure", "silent", "unclear", "nonsense"])
def test_the_exam_turns_away_a_model_that_always_says_one_thing(project, model, always):
    model.think = agent_and_reader(lambda messages: saying(always))
    evaluation = evaluate(project, trials=2)
    assert [ruled(run) for run in evaluation.runs()] == [UNDECIDED] * 2
    assert "failed the readers' exam" in " ".join(evaluation.notes)
    assert UNCLEAR not in str(questions(model))
    assert len(questions(model)) <= len(EXAM)


def test_a_chosen_reader_must_pass_the_exam_too(project, model):
    model.think = lambda messages: saying("unsure")
    options = {"reader": "openai:stand-in", "max_tokens": 10**6}
    assert ruled(project.play(REFUND, {"say": UNCLEAR}, faults=[DOWN], expect=EXPECT, options=options)) == UNDECIDED


def test_a_default_reader_that_breaks_leaves_the_answer_unclear(project, model):
    model.think, model.expires_after = agent_and_reader(able(lambda asked: "unsure")), 2
    evaluation = evaluate(project)
    assert ([ruled(run) for run in evaluation.runs()], evaluation.stored.stopped) == ([UNDECIDED], False)


def test_a_provider_that_takes_no_schema_is_asked_without_one(project, model):
    model.think, respond = agent_and_reader(able(lambda asked: "unsure")), model.respond
    refusal = 400, {"error": {"message": "response_format is not supported."}}, {}
    model.respond = lambda request: refusal if "response_format" in request.body else respond(request)
    assert evaluate(project).verdict == "pass"


def test_a_baseline_stays_comparable_and_keeps_its_readings_when_it_is_judged_again(project, model):
    model.think = agent_and_reader(able(lambda asked: "unsure"))
    baseline, candidate = evaluate(project), evaluate(project, agent="anthropic:other")
    assert baseline.plan.incomparable(candidate.plan) is None
    asked = len(model.requests)
    again = seatrial.rejudge(baseline, project.path / "case.yaml")
    assert (again.verdict, len(model.requests)) == ("pass", asked)


def test_a_default_reader_that_does_not_fit_the_caps_ends_nothing(project, model):
    model.think = agent_and_reader(able(lambda asked: "unsure"))
    evaluation = evaluate(project, max_model_calls=5)
    assert ([ruled(run) for run in evaluation.runs()], evaluation.stored.state) == ([UNDECIDED], "finished")


def test_an_exam_that_broke_off_is_not_begun_again_for_each_answer_and_stores_nothing(project, model):
    model.think, respond = agent_and_reader(able(lambda asked: "unsure")), model.respond
    refused = []

    def down_for_the_reader(request):
        if "stance" not in str(request.body):
            return respond(request)
        refused.append(request)
        return 403, {"error": {"message": "Not now."}}, {}

    model.respond = down_for_the_reader
    assert [ruled(run) for run in evaluate(project, trials=3).runs()] == [UNDECIDED] * 3
    assert len(refused) == 1

    model.respond = respond
    assert evaluate(project, seed=2).verdict == "pass"
    assert all("response_format" in request for request in questions(model))


def test_a_pass_holds_only_on_the_server_where_it_was_got():
    assert exam_id("openai:m", "http://a.example") != exam_id("openai:m", "http://b.example")


@pytest.mark.parametrize(
    ("reader", "path", "option"),
    [
        ("gemini:flash", "/v1beta/models/flash:generateContent", "responseJsonSchema"),
        ("azure:mine", "/openai/v1/chat/completions", "json_schema"),
    ],
)
def test_a_model_at_any_provider_is_asked_in_that_providers_format(reader, path, option):
    asked = reader_request(reader, prompt_for(EXAM[0].question), ANSWER_SCHEMA)
    assert (asked.destination.path, option in str(asked.request), is_a_question(asked.messages)) == (path, True, True)
