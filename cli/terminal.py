"""Writing to the terminal. Text from agents, tools and files is never read as markup or as control codes."""

import errno
import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
STYLES = {"pass": "green", "fail": "red", "error": "magenta", "not_exercised": "dim", "warn": "yellow"}
STYLES |= {"promoted": "green", "closed": "green", "rolled_back": "red", "halted": "red"}
STYLES |= {"watching": "green", "blocked": "red", "undone": "red", "aborted": "red", "superseded": "dim"}
EXIT_CODES = {"pass": 0, "fail": 1}
BAD_INPUT, INCONCLUSIVE, INTERRUPTED = 2, 3, 130
PARAGRAPH = 100

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
if not out.is_terminal:
    out.width = 120


@dataclass
class Detail:
    """Whether `--verbose` was given. Without it, a report has the verdict, the cause and the next command."""

    wanted: bool = False

    def want(self, given: bool) -> None:
        self.wanted = given


detail = Detail()


def text(content: object, style: str = "") -> Text:
    return Text(CONTROL.sub("\ufffd", str(content)), style=style)


def verdict(word: str) -> Text:
    return text(word, f"bold {STYLES.get(word, 'yellow')}")


def say(*parts: object, style: str = "", to: Console = out) -> None:
    to.print(Text(" ").join(p if isinstance(p, Text) else text(p) for p in parts), style=style, soft_wrap=True)


def headline(word: str, sentence: str, aside: str = "") -> None:
    say(verdict(word) + text(":"), sentence, *([text(aside, "dim")] if aside else []))


def hanging(label: Text, body: Text) -> None:
    """Prints a text beside a label, and wraps it under its own start."""
    for number, line in enumerate(body.wrap(out, max(min(out.width, PARAGRAPH) - label.cell_len, 30))):
        line.rstrip()
        out.print((Text(" " * label.cell_len) if number else label) + line, soft_wrap=True)


def next_command(command: str, purpose: str = "Next") -> None:
    say(text(f"{purpose}:", "bold"), command)


def table(*headers: str, rows: Iterable[Iterable[object]]) -> Table:
    grid = Table(box=None, header_style="dim", show_header=any(headers), pad_edge=False)
    for header in headers:
        grid.add_column(text(header), overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return grid


def print_json(document: Any) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(document), indent=2))


def users_prints_aside() -> AbstractContextManager[object]:
    """Sends what the user's tools and checks print to standard error, since standard output may be parsed."""
    return redirect_stdout(sys.stderr)


def exit_code(decision: str) -> int:
    return EXIT_CODES.get(decision, INCONCLUSIVE)


class Notices(logging.Handler):
    """A logging handler that prints each record to standard error, in yellow."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record), style="yellow", to=err)


class Unheeded(io.FileIO):
    """A standard stream that discards what it is given once its reader has gone, so the exit code stays true."""

    broken = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.broken else super().write(data)
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EIO) or self.fileno() != 1:
                return len(data)
            from ..common.errors import BadInput

            # Results that were lost, as on a full disk, must not look like a verdict.
            self.broken = True
            raise BadInput(f"cannot write its output: {error.strerror}") from None


def _unheeded(stream: TextIO | None) -> TextIO:
    if stream is None:
        return Path(os.devnull).open("w")
    raw = Unheeded(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, "replace", line_buffering=True)


def set_up() -> None:
    sys.stdout, sys.stderr = _unheeded(sys.stdout), _unheeded(sys.stderr)
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[Notices()])
    # Temporal logs every retry of an activity with its traceback; the final failure becomes a finding.
    for noisy in ("temporalio.activity", "temporalio.worker", "uvicorn", "mcp"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    # The MCP client logs a traceback for an answer that it cannot read, which is already the call's failure.
    logging.getLogger("mcp.client").setLevel(logging.CRITICAL)
