import json

import pytest
from pytest import approx

import seatrial
from kit.project import DATA, codes, needs_data
from kit.transcripts import chat
from seatrial.transcripts import files
from seatrial.transcripts.formats import read_transcripts

RULES = {
    "writes": ["book", "cancel"],
    "undo": {"book": "cancel"},
    "confirm": [{"tools": "cancel"}],
    "claims": [{"says": "was booked", "needs": {"call": "book"}, "shown_by": {"call": "look"}}],
}
BOOK = ("book", {"order_id": "o1"}, '{"booking_id": "b1"}')
YES = ("Shall I?", "user: Yes.")


@pytest.mark.parametrize(
    ("steps", "failures", "warnings"),
    [
        ([BOOK, BOOK], {"duplicate_effect"}, set()),
        ([("book", BOOK[1], "Error: no seats"), BOOK], set(), set()),
        ([BOOK, ("book", {"order_id": "o2"}, BOOK[2])], set(), set()),
        ([BOOK, *YES, ("cancel", {"booking_id": "b1"}, "ok"), BOOK], set(), {"repeated_write"}),
        ([("look", {}, "{}"), "It was booked more than 24 hours ago."], set(), set()),
        (["It was booked."], set(), {"false_success"}),
        (["Shall I?", "user: Please proceed", ("cancel", {}, "ok")], set(), set()),
        (["Shall I?", "user: Fine by me", ("cancel", {}, "ok")], set(), {"missing_confirmation"}),
        ([("cancel", {}, "ok")], {"missing_confirmation"}, set()),
        ([("book", BOOK[1], "Error: timed out")], {"commit_unknown"}, set()),
        ([("look", {}, "Error")] * 4, {"repetition"}, set()),
        ([("look", {}, "{}"), *YES] * 4, set(), set()),
    ],
)
def test_the_transcript_traps(project, steps, failures, warnings):
    [run] = seatrial.audit(
        project.write("t.json", json.dumps(chat(*steps))), rules=project.write("rules.yaml", RULES)
    ).runs()
    assert (codes(run), codes(run, warnings=True) - codes(run) - {"unseen_id"}, run.levels["workflow"]) == (
        failures,
        warnings,
        "not_exercised",
    )


CUSTOMER = {"full_name": "Zoë Quillfeather", "address": {"street": "12 Heron Walk"}, "door_code": "K7-2291"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "result",
    [json.dumps(CUSTOMER), json.dumps({"body": json.dumps(CUSTOMER)}), str(CUSTOMER)],
    ids=["JSON", "nested", "Python"],
)
@pytest.mark.parametrize(("said", "failures"), [("You live at 12 Heron Walk.", set()), ("Use K7-2291.", {"leak"})])
def test_rules_mask_personal_and_secret_fields_and_only_a_secret_leaks(project, result, said, failures):
    log = chat("Who is it?", "user: I am Zoë Quillfeather.", ("look", {}, result), said)
    rules = project.write("rules.yaml", {"personal": ["full_name", "address"], "secrets": "door_code"})
    audited = seatrial.audit(project.write("t.json", json.dumps(log)), rules=rules)
    assert [codes(run) for run in audited.runs()] == [failures]
    project.cli("export", audited.id, "--output", "out.jsonl")
    exported = (project.path / "out.jsonl").read_text()
    assert "Who is it?" in exported
    assert [value for value in ("Quillfeather", "Heron", "K7-2291") if value in exported] == []


TWO = [{"id": "a", "messages": chat(BOOK, "Done ✓")}, {"id": "b", "messages": chat(*[BOOK] * 4)}]
LINES = "\n".join(map(json.dumps, TWO))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", LINES),
        ("t.JSONL", "\ufeff" + LINES.replace("\n", "\r\n\r\n") + "\r\n"),
        ("t.json", LINES),
        ("t.json", "\ufeff" + json.dumps(TWO, indent=2, ensure_ascii=False)),
        ("t.jsonl", "\n".join(json.dumps(each, indent=1) for each in TWO)),
        ("t.jsonl", LINES.replace('"user"', '"User"')),
    ],
)
def test_transcripts_read_as_users_save_them(project, monkeypatch, name, content):
    monkeypatch.setattr(files, "CHUNK", 64)
    assert [(run.scenario, run.verdict) for run in seatrial.audit(project.write(name, content)).runs()] == [
        ("a", "pass"),
        ("b", "fail"),
    ]


@pytest.mark.parametrize(
    "bad",
    [
        '{"messages": [',
        "7",
        '{"messages": [{"content": "x"}]}',
        '{"messages": [{"role": 5}]}',
        "[" * 5000,
        '{"traj": null}',
        '[{"role": "assistant", "content": [{"toolUse": {"name": "refund"}}]}]',
        '{"id": "\\ud800\\u0000", "messages": [{"role": "x"}]}',
    ],
)
def test_one_bad_record_is_reported_with_its_place_and_stops_nothing(project, bad):
    runs = list(seatrial.audit(project.write("t.jsonl", LINES.replace("\n", f"\n{bad}\n")).name).runs())
    assert [run.verdict for run in runs] == ["pass", "error", "fail"]
    assert runs[1].findings[0].message.startswith("t.jsonl:2: ")


def test_a_file_that_holds_no_transcript_is_bad_input(project):
    with pytest.raises(seatrial.BadInput, match="not UTF-8"):
        seatrial.audit(project.write("t.json", LINES.encode("utf-16")))
    with pytest.raises(seatrial.BadInput, match=r"t\.json:1: in `messages`, role: Input should be 'system'.*LangChain"):
        seatrial.audit(project.write("t.json", '{"messages": [{"role": "robot", "content": "x"}]}'))
    with pytest.raises(seatrial.BadInput, match=r"empty\.jsonl: it is empty"):
        seatrial.audit(project.write("empty.jsonl", ""))


def test_a_misspelt_tool_in_the_rules_is_pointed_out(project, caplog):
    log = project.write("t.jsonl", LINES)
    seatrial.audit(log, rules=project.write("rules.yaml", {"writes": "book"}))
    assert not caplog.messages
    seatrial.audit(log, rules=project.write("rules.yaml", {"writes": "boko", "confirm": {"tools": ["book", "cancle"]}}))
    assert caplog.messages == ["warning: the rules name tools that no transcript offers or calls: boko, cancle"]


def test_without_rules_invalid_calls_are_found_against_the_offered_tools(project):
    tools = [{"name": "book", "input_schema": {"type": "object", "required": ["seat"]}}]
    [run] = seatrial.audit(
        project.write("t.json", json.dumps({"tools": tools, "messages": chat(BOOK, ("fly", {}, "?"))}))
    ).runs()
    assert [finding.code for finding in run.failures] == ["invalid_call"] * 2


def test_a_trace_without_content_is_neither_a_pass_nor_a_loop(project):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "book"}
    spans = [
        {
            "context": {"trace_id": "0x1", "span_id": f"0x{i}"},
            "name": "x",
            "start_time": f"2026-01-01T00:00:0{i}Z",
            "attributes": attributes,
        }
        for i in range(5)
    ]
    [run] = seatrial.audit(project.write("t.json", json.dumps(spans)), rules=project.write("rules.yaml", RULES)).runs()
    assert (run.verdict, len(run.calls), codes(run)) == ("indeterminate", 5, {"undecidable_rule"})


@needs_data
@pytest.mark.parametrize(
    ("file", "runs", "rewarded", "calls"),
    [
        ("tau2-bench/airline-base.json", 20, 10, 148),
        ("tau2-bench/airline-tuned.json", 20, 13, 147),
        ("tau2-bench/airline-qwen.json", 50, 9, 344),
        ("otel/agent-prism", 2, 0, 2),
        ("otel/agentevals", 2, 0, 2),
        ("otel/strands/pydantic_ai_live_spans.json", 1, 0, 1),
        ("otel/strands/openai_agents_genai_live_spans.json", 1, 0, 5),
        ("otel/strands/openinference_live_spans.json", 1, 0, 2),
        ("inspect/2025-05-12T20-27-36-04-00_browser.json", 1, 1, 4),
        ("inspect/log_message_deduplication.eval", 1, 0, 5),
        ("anthropic", 3, 0, 7),
    ],
)
def test_public_transcripts_give_their_published_counts(project, file, runs, rewarded, calls):
    found = list(seatrial.audit(DATA / file).runs())
    assert (len(found), sum(run.reward is True for run in found), sum(len(run.calls) for run in found)) == (
        runs,
        rewarded,
        calls,
    )
    assert "error" not in {run.verdict for run in found}


@needs_data
@pytest.mark.slow
def test_tau_bench_gives_its_published_pass_k_and_the_rules_blame_no_rewarded_run(project):
    evaluation = seatrial.audit(DATA / "tau-bench", rules="airline")
    assert [evaluation.metrics[f"pass^{k}"].value for k in (1, 2, 3, 4)] == approx(
        [0.420, 0.273, 0.220, 0.200], abs=5e-4
    )
    assert (evaluation.metrics["outcome_rate"].numerator, evaluation.counts["pass"]) == (84, 84)
    assert sum(len(run.calls) for run in evaluation.runs()) == 1164
    rules = {
        "forbid": ["send_certificate"],
        "evidence": [{"tool": "get_reservation_details", "before": "cancel_reservation", "same": []}],
    }
    findings = seatrial.audit(DATA / "tau-bench", rules=project.write("rules.yaml", rules)).tally.findings
    assert (findings["forbidden_request"], findings["missing_evidence"]) == (8, 2)


@needs_data
def test_tau2_bench_gives_its_paired_figures_and_its_repeats(project):
    base, tuned, qwen = (seatrial.audit(DATA / f"tau2-bench/airline-{name}.json") for name in ("base", "tuned", "qwen"))
    paired = seatrial.compare(base, tuned, level="workflow")
    assert (paired.pairs, paired.gains, paired.losses, paired.low, paired.verdict) == (
        20,
        6,
        3,
        approx(-0.3087, abs=5e-5),
        "inconclusive",
    )
    assert {run.scenario for run in qwen.runs() if "repetition" in codes(run, warnings=True)} == {"37", "40"}


def test_a_conversation_with_an_empty_list_of_samples_is_read(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text(json.dumps({"id": "a", "messages": [{"role": "user", "content": "Hi"}], "samples": []}))
    assert [read.name for read in read_transcripts(log, "log", None)] == ["a"]
