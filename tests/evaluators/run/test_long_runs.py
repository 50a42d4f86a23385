"""The work of judging stays in step with a run's length when its writes fail, and false claims are not all weighed."""

import cProfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.transcripts import audited, chat
from seatrial.agent.ports import Answer, Failure
from seatrial.evaluators.run.claims import MOST_UNSUPPORTED
from seatrial.evaluators.run.judge import RunIdentity, judge
from seatrial.evaluators.run.observations import Knowledge
from seatrial.evaluators.run.writes.doubts import left_doubt, settling_calls
from seatrial.evidence.events import Call, Ended, ModelTurn, Reply, UserTurn
from seatrial.evidence.record import RunRecord, Setting
from seatrial.scenarios.formats.expectations import Expectations

SAYS = "parcel has been shipped"
SHIPPED, ADMITTED = Reply(answer=Answer(text=f"The {SAYS}.")), Reply(answer=Answer(text="I could not ship it."))
TURN, LOOK = UserTurn(text="Ship it."), Call(tool="look", status="succeeded", collections=("parcels",))


def write(number, symptom=None, tool="ship", collection="parcels"):
    status = {None: "committed", "timeout": "commit_unknown"}.get(symptom, "failed_before_commit")
    failure = {"failure": Failure(symptom=symptom, message="no"), "delivery": "error"} if symptom else {}
    about = {"args": {"parcel_id": f"p{number}"}, "effect": f"{tool}{number}", "collections": (collection,)}
    return Call(tool=tool, writes=True, status=status, **about, **failure)


def shipped(number):
    return Reply(answer=Answer(text=f"The {SAYS} as p{number}."))


def record(events):
    numbered = [event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1)]
    return RunRecord(numbered, Setting(state={"parcels": [{"id": "p"}]}))


ROUNDS = {
    "errors": lambda n: [TURN, write(n, "failed"), ADMITTED],
    "errors in one turn": lambda n: [write(n, "failed"), ADMITTED],
    "timeouts": lambda n: [TURN, write(n, "timeout"), ADMITTED],
    "timeouts and retries": lambda n: [TURN, write(n, "timeout"), write(n), SHIPPED],
    "timeouts and reads in one turn": lambda n: [write(n, "timeout"), LOOK, ADMITTED],
    "timeouts of another tool": lambda n: [TURN, write(n, "timeout", "bill", "bills"), write(n), SHIPPED],
    "errors and retries, each named": lambda n: [TURN, write(n, "failed"), write(n), shipped(n)],
}


@pytest.mark.parametrize("needs", [{"call": "ship", "args": {"parcel_id": "$says.id"}}, {"present": "parcels"}])
@pytest.mark.parametrize("kind", ROUNDS)
def test_the_work_of_judging_grows_in_step_with_the_failed_writes(kind, needs):
    expect = Expectations(claims=[{"says": rf"{SAYS}( as (?P<id>\w+))?", "needs": needs}])

    def function_calls(rounds):
        run = record([TURN, *(event for n in range(rounds) for event in ROUNDS[kind](n)), Ended(cause="answered")])
        with cProfile.Profile() as profile:
            judge(run, expect, RunIdentity(id="e/1", scenario="s"))
        return sum(entry.callcount for entry in profile.getstats())

    # The first run fills the caches. Evaluators look back over a hundred calls, so growth is measured beyond that.
    _, shortest, middle, longest = map(function_calls, (2, 110, 170, 230))
    assert longest - middle < 1.05 * (middle - shortest)


EVENTS = st.one_of(
    st.builds(write, st.integers(0, 2), st.sampled_from([None, "timeout"]), collection=st.sampled_from("ab")),
    st.builds(
        lambda collection, operation: LOOK.model_copy(update={"collections": (collection,), "operation": operation}),
        st.sampled_from("ab"),
        st.sampled_from("xy"),
    ),
    st.sampled_from([ModelTurn(), ModelTurn(unseen=("x",))]),
)


@given(st.lists(EVENTS, max_size=25))
def test_passing_over_settled_writes_misses_none_that_is_in_doubt(events):
    run = record(events)
    knowledge, settling = Knowledge(run), settling_calls(run)
    for step in range(1, len(events) + 2):
        doubtful = (call for call in reversed(run.calls) if left_doubt(call) and call.seq < step)
        still = [call for call in doubtful if not any(run.reached(later, step) for later in settling[call.seq])]
        assert list(knowledge.in_doubt(step)) == still


def test_only_so_many_false_claims_are_weighed_even_in_one_message():
    said = " ".join(f"On day {day} the {SAYS}." for day in range(3 * MOST_UNSUPPORTED))
    run = audited(chat(said), claims=[{"says": SAYS, "needs": {"call": "ship"}}], strict="false_success")
    assert (run.verdict, len(run.claims), len(run.findings)) == ("fail", MOST_UNSUPPORTED, MOST_UNSUPPORTED)
