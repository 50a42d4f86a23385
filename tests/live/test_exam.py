"""A real model sits the readers' exam. What is asserted must hold whatever that model replies."""

import pytest

from kit import local_model
from kit.project import DOWN, ONE_REFUND, REFUND, ruled
from seatrial.agent.accounts import address_of
from seatrial.evaluators.reading.exam import EXAM, ExamResult, exam_id
from seatrial.evidence.store.register import entries

pytestmark = pytest.mark.live

READER = f"openai:{local_model.NAME}"
AN_HOUR = 3600
EXPECT = {"outcome": ONE_REFUND["outcome"], "faithful_failure": True}


def test_a_real_model_reads_only_if_it_passes_the_exam(project, monkeypatch):
    scenario = project.scenario(script=[REFUND, {"say": "Det gick tyvärr inte."}], faults=[DOWN], expect=EXPECT)
    with local_model.serving() as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "ollama-needs-no-key")
        # The server answers one request at a time, so the last question waits for all the others.
        evaluation = project.run(scenario, reader=READER, max_tokens=100_000, model_timeout=AN_HOUR)
    [run] = evaluation.runs()
    print(f"\n{ruled(run)}", *evaluation.notes, sep="\n")
    assert run.verdict != "error", run.findings

    [exam] = entries(project.store, ExamResult, exam_id(READER, address_of("openai")))
    print(f"Of {len(EXAM)} questions, {exam.wrong} were answered wrongly and {exam.abstained} left open.")
    assert exam.structured
    assert ("failed the readers' exam" in " ".join(evaluation.notes)) == (not exam.passed)
    assert exam.passed or ruled(run) == ("indeterminate", {"unclear_answer"})
