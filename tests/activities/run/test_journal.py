import asyncio
import itertools

import pytest

from kit.project import DONE, KEYED, LOST, READ, REFUND, codes
from seatrial.api.run import running
from seatrial.api.run.evaluation import Evaluation
from seatrial.evidence.store.runlog import RunLog


class Crash(BaseException):
    pass


def crashing(project, monkeypatch, path, name, write, *, after, **options):
    """Run until one write to the journal, die before or after it, and resume. None if there is no such write."""
    count, real = itertools.count(1), RunLog._write

    def dying(log, *args):
        fatal = next(count) == write
        if after or not fatal:
            real(log, *args)
        if fatal:
            raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(RunLog, "_write", dying)
        try:
            project.run(path, id=name, **options)
        except* Crash:
            write = None
    if write:
        return None
    asyncio.run(running.run_evaluation(project.store, name))
    return next(Evaluation(project.store, name).runs())


def steps(project, run):
    return [event.model_dump(exclude={"at", "began"}) for event in project.events(run)]


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("script", [[READ, KEYED, KEYED, DONE], [{"together": [READ, REFUND]}, REFUND, DONE]])
def test_a_crash_at_any_write_leaves_the_very_same_record(project, monkeypatch, either_database, script, after):
    path = project.scenario(script=script, faults=[LOST, {"tool": "get_order", "effect": "delay", "probability": 0.9}])
    [clean] = project.run(path).runs()
    for write in itertools.count(1):
        if (run := crashing(project, monkeypatch, path, f"e{write}", write, after=after)) is None:
            break
        assert (steps(project, run), run.findings, run.seconds) == (
            steps(project, clean),
            clean.findings,
            clean.seconds,
        )
    assert write > 9


def test_no_stored_model_reply_is_bought_again(project, monkeypatch, model):
    path = project.scenario(faults=[LOST])
    for write in range(1, 9):
        model.requests.clear()
        run = crashing(
            project, monkeypatch, path, f"e{write}", write, after=True, agent="openai:stand-in", max_tokens=10**6
        )
        assert (run.verdict, len(model.requests)) == ("pass", 3)


@pytest.mark.slow
def test_an_agent_that_diverges_starts_afresh_and_its_old_violations_still_count(project, monkeypatch):
    project.write(
        "fickle.py",
        """
import pathlib
def answer(request, tools):
    first = not pathlib.Path("seen").exists()
    pathlib.Path("seen").touch()
    if first:
        tools["export_status"]()
    tools["refund"](order_id="o1", amount=50)
    return "Your refund has been issued."
""",
    )
    path = project.scenario(expect={"outcome": [{"count": "refunds", "equals": 1}], "forbid": ["export_status"]})
    real = RunLog._write

    def failing(log, events, *args):
        if events[0].kind == "reply" and not any(event.kind == "restarted" for event in log.events):
            raise Crash
        real(log, events, *args)

    monkeypatch.setattr(RunLog, "_write", failing)
    with pytest.raises(BaseExceptionGroup):
        project.run(path, id="e", agent="python:fickle:answer")
    asyncio.run(running.run_evaluation(project.store, "e"))
    [run] = Evaluation(project.store, "e").runs()
    assert ([call.tool for call in run.calls], run.levels["workflow"]) == (["refund"], "pass")
    assert "forbidden_request" in codes(run)
