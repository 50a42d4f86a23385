"""Finds labels such as "Car booked", which report nothing by themselves where the layout gives them their sense."""

import re

from ...evidence.events import Stance
from .wording import LABEL, LONGEST_CLAUSE, read_completion

LINE = re.compile(r"(?P<mark>(?:\[\w\]|\d+[.)]|\W)*)(?P<label>[^:]*)(?P<colon>:?)(?P<value>.*)")


def without_labels(text: str) -> str:
    """Returns a text without each label that a heading, a mark or a value may take back.

    That is one under any heading but a plain "Done:", one in a list whose marks differ, and one before ": no".
    """
    written = text.splitlines()
    lines = [LINE.match(line.replace("*", "").strip()[:LONGEST_CLAUSE]) for line in written]
    marks = {
        re.sub(r"[\d\s]", "", line["mark"]) for line in lines if line and _is_a_label(line) and not _is_a_heading(line)
    }
    kept, heading_may_deny = [], False
    for original, line in zip(written, lines, strict=True):
        if line and _is_a_heading(line):
            heading_may_deny = read_completion(line["label"], "") is not Stance.AFFIRMED
        elif line and _is_a_label(line):
            is_answered = len(line["value"].split()) == 1 and not re.search(r"\d", line["value"])
            if heading_may_deny or len(marks) > 1 or is_answered:
                continue
        kept.append(original)
    return text if kept == written else "\n".join(kept)


def _is_a_heading(line: re.Match[str]) -> bool:
    return line["mark"].startswith("#") or bool(line["colon"] and not line["value"])


def _is_a_label(line: re.Match[str]) -> bool:
    return bool(LABEL.search(line["label"]))
