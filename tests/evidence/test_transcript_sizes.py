"""A transcript past the limit is refused in every format, without being held, and its neighbours are still read."""

import json
import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.large_logs import FORMATS, write_log
from kit.transcripts import chat
from seatrial.transcripts import files
from seatrial.transcripts.formats import read_transcripts
from seatrial.transcripts.transcript import Transcript, Unreadable

LIMIT = 2**21


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_RECORD", LIMIT)
    monkeypatch.setattr(files, "CHUNK", 2**12)


def read_with_peak(path):
    tracemalloc.start()
    try:
        return list(read_transcripts(path, "log")), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_transcript_past_the_limit_is_refused_without_being_held(tmp_path, small_limit, kind):
    [within] = read_transcripts(write_log(tmp_path, kind, LIMIT // 2), "log")
    assert isinstance(within, Transcript)
    [refused], peak = read_with_peak(write_log(tmp_path, kind, LIMIT + LIMIT // 10))
    assert refused.problem == files.TOO_LARGE
    assert peak < LIMIT // 2


def test_the_lines_around_one_that_is_too_large_are_read(tmp_path, small_limit):
    lines = [
        json.dumps({"id": name, "messages": chat("x" * size)}) for name, size in (("a", 9), ("b", LIMIT), ("c", 9))
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    first, refused, last = read_transcripts(path, "log")
    assert (first.name, refused.place, last.name) == ("a", f"{path}:2", "c")


def test_a_file_past_the_limit_is_read_if_each_conversation_is_within_it(tmp_path, small_limit):
    messages = [{"conversation_id": name, **each} for name in "abc" for each in chat("x" * (LIMIT // 2))]
    (path := tmp_path / "log.json").write_text(json.dumps(messages))
    assert [read.name for read in read_transcripts(path, "log")] == ["a", "b", "c"]


def test_an_archive_that_understates_a_samples_size_is_not_unpacked(tmp_path, small_limit):
    path = write_log(tmp_path, "Inspect, Deflate", 4 * LIMIT)
    archive = bytearray(path.read_bytes())
    struct.pack_into("<I", archive, archive.rindex(b"PK\x01\x02") + 24, 100)
    path.write_bytes(archive)
    [refused], peak = read_with_peak(path)
    assert isinstance(refused, Unreadable)
    assert peak < LIMIT // 2


@given(st.lists(st.lists(st.text('"\\[]{}é\n', max_size=40), max_size=6), max_size=4), st.integers(1, 3))
def test_a_long_value_is_measured_to_its_end_whatever_its_strings_hold(tmp_path_factory, values, chunk):
    path = tmp_path_factory.getbasetemp() / "measured.json"
    path.write_text(json.dumps([*values, *[[]] * 500], ensure_ascii=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHUNK", chunk)
        patch.setattr(files, "MAX_RECORD", 600)
        assert [value for _, value in files.values_in(path)][: len(values)] == values
