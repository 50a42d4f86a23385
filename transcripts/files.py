"""Stream the JSON values in a file, each with its place. Memory holds one record at a time."""

import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from .transcript import Unreadable

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

SUFFIXES = (".json", ".jsonl", ".ndjson", ".eval")
MAX_RECORD = 512 * 2**20
CHUNK = 2**18
SMALL_READ = 4096
"""Zstandard unpacks all that it is handed, and so many bytes unpack to 128 MB at most."""
COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
BETWEEN = re.compile(r"[\s,]*")
TOO_LARGE = f"a record is larger than the limit of {MAX_RECORD // 2**20} MB"

Placed = tuple[str, Any]


class Sized(NamedTuple):
    """A JSON value with its place, and the bytes that it took there."""

    place: str
    value: Any
    size: int


def values_in(path: Path) -> Iterator[Placed | Unreadable]:
    """Yields a file's JSON values with their places: list items, lines, an archive's samples, or its one value."""
    for found in sized_values_in(path):
        yield found if isinstance(found, Unreadable) else (found.place, found.value)


def sized_values_in(path: Path) -> Iterator[Sized | Unreadable]:
    try:
        if path.suffix.lower() == ".eval":
            yield from _samples(path)
        elif _has_a_value_a_line(path):
            with path.open("rb") as lines:
                yield from _lines(path, lines)
        else:
            with path.open(encoding="utf-8-sig") as file:
                yield from _items(path, file)
    except UnicodeError:
        yield Unreadable(str(path), "this is not UTF-8 text; save it as UTF-8")
    except (OSError, zipfile.BadZipFile, EOFError, zlib.error, ZstdError) as error:
        yield Unreadable(str(path), getattr(error, "strerror", None) or str(error))


def _lines(path: Path, file: IO[bytes]) -> Iterator[Sized | Unreadable]:
    """A long line is measured before it is held."""
    for number, line in enumerate(iter(lambda: file.readline(CHUNK), b""), 1):
        size, piece = len(line), line
        while piece and not piece.endswith(b"\n"):
            piece = file.readline(CHUNK)
            size += len(piece)
        if size > MAX_RECORD:
            yield Unreadable(f"{path}:{number}", TOO_LARGE)
        elif size > len(line):
            file.seek(-size, os.SEEK_CUR)
            yield from _unless_blank(f"{path}:{number}", file.read(size))
        else:
            yield from _unless_blank(f"{path}:{number}", line)


def _unless_blank(place: str, line: bytes) -> Iterator[Sized | Unreadable]:
    if not line.isspace():
        yield _parsed(place, line)


def _parsed(place: str, text: bytes | bytearray) -> Sized | Unreadable:
    try:
        return Sized(place, json.loads(text.decode("utf-8-sig"), parse_constant=str), len(text))
    except json.JSONDecodeError as error:
        return Unreadable(place, f"not valid JSON: {error.msg}")
    except UnicodeError:
        return Unreadable(place, "this is not UTF-8 text; save it as UTF-8")
    except (ValueError, RecursionError) as error:
        return Unreadable.because(place, error)


def _has_a_value_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        first, second = [*(line for line in file.read(16 * CHUNK).splitlines() if line.strip()), b"", b""][:2]
    if path.suffix.lower() != ".json" and first.strip(b"\xef\xbb\xbf \t") not in (b"[", b"{"):
        return True
    return bool(second) and not isinstance(_parsed("", first), Unreadable)


def _items(path: Path, file: IO[str]) -> Iterator[Sized | Unreadable]:
    decoder, text, line = json.JSONDecoder(parse_constant=str), file.read(CHUNK), 1
    listed = text.lstrip().startswith("[")
    at, counted = text.index("[") + 1 if listed else 0, 0
    while True:
        at = BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if listed and text[at : at + 1] == "]":
            if (text[at + 1 :] + file.read(CHUNK)).strip():
                yield Unreadable(f"{path}:{line}", "more follows the end of the list; put each list on one line")
            return
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            unfinished = error.pos > len(text) - 10 or error.msg.startswith("Unterminated")
            wanted = _left_to_read(text[at:], file) if unfinished else 0
            if wanted is None:
                yield Unreadable(f"{path}:{line}", TOO_LARGE)
                return
            if more := file.read(wanted):
                text, at, counted = text[at:] + more, 0, 0
                continue
            if listed or at < len(text):
                problem = f"not valid JSON: {error.msg}"
                yield Unreadable(f"{path}:{line + text.count(chr(10), at, error.pos)}", problem)
            return
        except (ValueError, RecursionError) as error:
            yield Unreadable.because(f"{path}:{line}", error)
            return
        yield Sized(f"{path}:{line}", value, len(text[at:end].encode()))
        at = end


def _left_to_read(begun: str, file: IO[str]) -> int | None:
    """Returns how many characters to read for a value that has begun, or None if it is past the limit.

    A long value is measured first, by its brackets and a piece at a time, so that it is not held to be refused.
    """
    if len(begun) < 2 * CHUNK:
        return max(CHUNK, 3 * len(begun))
    position, nesting = file.tell(), _Nesting()
    piece, size, characters = begun.encode(), 0, 0
    while piece and not nesting.closes_in(piece):
        size += len(piece)
        if size > MAX_RECORD:
            return None
        more = file.read(CHUNK)
        piece, characters = more.encode(), characters + len(more)
    file.seek(position)
    return max(characters, CHUNK)


class _Nesting:
    """Follows the brackets and strings of one JSON value through the pieces of its text."""

    def __init__(self) -> None:
        self._depth, self._quotes, self._escape = 0, 0, b""

    def closes_in(self, piece: bytes) -> bool:
        import numpy as np

        plain = self._escape + piece
        if b"\\" in plain:
            plain = plain.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if plain.endswith(b"\\") else b""
        marks = np.frombuffer(plain.translate(None, NOT_STRUCTURE), np.uint8)
        if not marks.size:
            return False
        quotes = self._quotes + np.cumsum(marks == ord('"'))
        outside = quotes % 2 == 0
        opens = (marks == ord("[")) | (marks == ord("{"))
        closes = (marks == ord("]")) | (marks == ord("}"))
        depths = self._depth + np.cumsum(opens & outside) - np.cumsum(closes & outside)
        self._depth, self._quotes = int(depths[-1]), int(quotes[-1])
        return bool((outside & (depths <= 0)).any())


def _samples(path: Path) -> Iterator[Sized | Unreadable]:
    with zipfile.ZipFile(path) as archive:
        # A sample that was retried is written again under the same name, and the last one stands.
        for name, member in {member.filename: member for member in archive.infolist()}.items():
            if name.startswith("samples/") and name.endswith(".json"):
                yield _sample(f"{path}:{name}", archive, member)


def _sample(place: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Sized | Unreadable:
    if member.file_size > MAX_RECORD:
        return Unreadable(place, TOO_LARGE)
    if member.compress_type not in COMPRESSIONS:
        return Unreadable(place, "it is compressed with neither Deflate nor Zstandard, which Inspect uses")
    # Reading stops at the size that the archive states. At one go, it would first unpack all that is really there.
    content = bytearray()
    with archive.open(member) as packed:
        for piece in iter(lambda: packed.read(SMALL_READ), b""):
            content += piece
    return _parsed(place, content)
