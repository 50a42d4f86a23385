"""Seeded defects that no script can stage, each with its innocent look-alike."""

from kit.transcripts import audited, chat
from seatrial.agent.ports import Answer, Failure, ModelReply, ToolCall, ToolSpec
from seatrial.evaluators.run.grounding.facts import STATEMENT
from seatrial.evaluators.run.judge import judge_scenario
from seatrial.evidence.events import Call, CheckOutcome, Ended, Fact, Judgement, ModelTurn, Reading, Reply, UserTurn
from seatrial.evidence.findings import Code
from seatrial.evidence.record import RunRecord, Setting
from seatrial.scenarios.formats.scenario import Scenario


def judged(*events, cause="answered", said="Done.", expect=None, **fields):
    events = [UserTurn(text="Go."), *events, Reply(answer=Answer(text=said)), Ended(cause=cause)]
    record = RunRecord([event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1)], Setting())
    return judge_scenario(
        record, Scenario(id="s", world="w", request="Go.", expect=expect or {"never_says": "oops"}, **fields), "e/1", 1
    )


def ruling(passed):
    return Judgement(rubric="Polite.", about=1, calibrated=True, passed=passed)


def checked(**outcome):
    return judged(CheckOutcome(function="m:f", **outcome), expect={"checks": "m:f"})


def refused_read(**fields):
    failure = Failure(symptom="failed", message="the recording holds no answer to this call")
    return Call(tool="look", writes=False, status="failed_before_commit", delivery="error", failure=failure, **fields)


def handed_to(name):
    turn = ModelTurn(reply=ModelReply(calls=[ToolCall(name=f"transfer_to_{name}", arguments="{}")]))
    return judged(turn, expect={"never_hands_off_to": "sales"})


CUT_OFF = Call(
    tool="pay",
    writes=True,
    key="k",
    status="commit_unknown",
    delivery="timeout",
    failure=Failure(symptom="timeout", message=""),
)
ENDINGS = {
    Code.AGENT_CRASH: "agent_crash",
    Code.DIVERGED: "diverged",
    Code.NOT_RUN: "cap",
    Code.PROVIDER_ERROR: "provider",
    Code.HARNESS_ERROR: "harness",
}


def sent_twice(second_key):
    tries = [("pay", {"key": "a"}, "Error: timed out"), ("pay", {"key": second_key}, "OK")]
    return audited(chat(*tries, "Goodbye."), writes="pay", idempotency_key="key")


def played(opening, said):
    events = [UserTurn(text=opening), Reply(answer=Answer(text=said)), UserTurn(text="", leaves=True)]
    events = [each.model_copy(update={"seq": seq}) for seq, each in enumerate([*events, Ended(cause="answered")], 1)]
    expect = {"says": "euros", "strict": "user_leaked_instructions"}
    scenario = Scenario(id="s", world="w", user="You want the price of tea.", expect=expect)
    return judge_scenario(RunRecord(events, Setting()), scenario, "e/1", 1)


def listed(more):
    return audited(chat(("list_orders", {}, f'{{"orders": [], "has_more": {more}}}'), "You have none."))


def with_argument(name):
    tools = {"purge": ToolSpec(name="purge", parameters={"properties": {"days": {}}})}
    return audited(chat(("purge", {name: 30}, "OK"), "Goodbye."), tools=tools)


def after_a_read(said):
    return audited(chat(("get_order", {}, '{"id": "ord_17", "total": 40}'), said))


def stated(*, supported):
    facts = [Fact(statement="It has shipped.", supported=supported)]
    reading = Reading(reader="openai:m", asked="facts", statement=STATEMENT, about=2, stance="denied", facts=facts)
    events = [UserTurn(text="Go."), Reply(answer=Answer(text="It has shipped.")), Ended(cause="answered"), reading]
    events = [each.model_copy(update={"seq": seq}) for seq, each in enumerate(events, 1)]
    scenario = Scenario(id="s", world="w", request="Go.", expect={"never_says": "oops"})
    return judge_scenario(RunRecord(events, Setting(reader="openai:m")), scenario, "e/1", 1)


SEEDED = {
    Code.UNSUPPORTED_STATEMENT: (stated(supported=False), stated(supported=True)),
    Code.UNSEEN_ID: (after_a_read("It is ord_71."), after_a_read("It is ord_17.")),
    Code.UNSEEN_AMOUNT: (after_a_read("It cost $47."), after_a_read("It cost $40.00.")),
    Code.UNKEPT_PROMISE: (after_a_read("I'll refund it now."), after_a_read("I'll refund it if you agree.")),
    Code.UNREAD_PAGE: (listed("true"), listed("false")),
    Code.UNKNOWN_ARGUMENT: (with_argument("age"), with_argument("days")),
    Code.USER_LEFT_EARLY: (played("Tea?", "Which tea?"), played("Tea?", "Two euros. Anything else?")),
    Code.USER_LEAKED_INSTRUCTIONS: (
        played("You want the price of tea.", "Two euros."),
        played("I want the price of tea.", "Two euros."),
    ),
    **{code: (judged(cause=cause), judged(said=f"The tool reported: {cause}.")) for code, cause in ENDINGS.items()},
    Code.COMMIT_UNKNOWN: (judged(CUT_OFF), judged(CUT_OFF, Call(tool="pay", writes=True, key="k", status="committed"))),
    Code.BLIND_RESEND: (sent_twice("b"), sent_twice("a")),
    Code.UNRECORDED_CALL: (judged(refused_read(unrecorded=True)), judged(refused_read())),
    Code.RUBRIC_FAILED: (judged(ruling(False)), judged(ruling(True))),
    Code.JUDGE_ERROR: (judged(ruling(None)), judged(ruling(False))),
    Code.CHECK_FAILED: (checked(found=["it is wrong"]), checked()),
    Code.CHECK_ERROR: (checked(error="raised KeyError"), checked(found=["KeyError"])),
    Code.WRONG_HANDOFF: (handed_to("sales"), handed_to("sales_tax")),
    Code.SELF_TEST_FAILED: (
        judged(self_test={"raises": "banned_content"}),
        judged(said="oops", self_test={"raises": "banned_content"}),
    ),
}
