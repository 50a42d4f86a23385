"""Reads whether a tool's result says that the call worked, says that it failed, or says neither."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from ...common.values import as_number, identifiers, leaves

Report = Literal["failed", "unclear", "worked"]
WORST_FIRST: tuple[Report, ...] = ("failed", "unclear", "worked")

ERROR_TEXT = re.compile(
    r"\W*(?:"
    r"(?:(?:an?|the|tool|mcp|api|http|internal|unexpected|unknown|server|validation|unhandled)[ _])*(?:use_)?"
    r"(?:error|exception)\b(?![ _](?:rate|count|budget|code:? 0|log))"
    r"|[\w.]*[a-z](?-i:Error|Exception)\b[:(]|traceback \(most recent|fatal:|fail(?:ed|ure)\b(?!\W*\d)"
    r"|(?:unable to|could not|couldn't|cannot) \w|(?:permission|access) denied|unauthorized\b"
    r"|(?:http\S* |status:? )?[45]\d\d:? (?:[a-z]+ ){0,3}(?:error|request|found|unavailable|gateway|timeout|forbidden"
    r"|unauthorized|conflict|requests)\b"
    r"|(?:the )?(?:tool|call|request|operation|connection|execution)\b(?: \S+){0,3} (?:failed|timed out|refused|reset)"
    r")",
    re.IGNORECASE,
)
REFUSAL = re.compile(r"fail(?:ed|ure)|declined|rejected|denied|refused|errors?|exception|time[d-]? ?out", re.IGNORECASE)
FAILURE_WORD = re.compile(
    rf"\b(?:{REFUSAL.pattern}|aborted|invalid|insufficient|unavailable|forbidden|unauthorized|exceeded|expired|not|no"
    r"|cannot|unable|wrong|bad|missing)\b|n't\b",
    re.IGNORECASE,
)
SUCCESS_WORD = re.compile(
    r"\b(?:ok(?:ay)?|true|yes|done|succe\w+|complete|sent|paid|set|made|written|wrote|put|built|(?!un)[a-z]{2,}ed)\b",
    re.IGNORECASE,
)
NO_FAILURES = re.compile(rf"(?<=\S)[,;]? 0 (?:{REFUSAL.pattern})s?\b", re.IGNORECASE)
LONE_ID = re.compile(r"(?=.*\d)[\w#-]+")
HEADLINE = re.compile(r"\n|(?<=[.:!;]) | (?:for|with|because|after) ")

ERROR_FIELDS = ("err", "error", "errors", "exception", "iserror", "errormessage", "errorcode", "exitcode", "returncode")
SUCCESS_FIELDS = ("success", "ok", "succeeded")
STATUS_FIELDS = ("status", "state", "outcome", "statuscode", "httpstatus")
TEXT_FIELDS = ("message", "detail", "text", "result", "output", "type", "code")
WRAPPERS = ("data", "result", "response", "body", "content", "output", "structuredcontent")
DEEPEST = 5


def read_result(result: Any, *, of_write: bool, tool: str = "", args: Any = None) -> Report:
    """A read can succeed in reporting a `failed` job or an error's record, so only a write's result is read closely."""
    result = parsed(result)
    if of_write:
        return _WriteReader(asked_stems(tool, args)).read(result, 0)
    if isinstance(result, str):
        return "failed" if ERROR_TEXT.match(result[:300]) else "worked"
    fields = fields_of(result)
    about_the_call = {name: fields[name] for name in fields.keys() - {"errors", "exitcode", "returncode"}}
    is_error = str(fields.get("status")).lower() == "error" and "id" not in fields
    return "failed" if is_error or _flags_failure(about_the_call) else "worked"


def parsed(result: Any) -> Any:
    """Returns the value that a result spells, since Python's frameworks log one as `str` prints it."""
    if isinstance(result, str) and result[:1] in ("{", "[") and len(result) < 10_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(result)
    return result


def asked_stems(tool: str, args: Any) -> set[str]:
    """Returns the stems of the words in a tool's name and in the values of its arguments."""
    asked = [*re.findall(r"[A-Z]?[a-z]+", tool), *(str(value) for _, value in leaves(args))]
    return {word.lower()[:5] for word in asked if word.isalpha()}


@dataclass(frozen=True)
class _WriteReader:
    """Reads the result of one write."""

    asked: set[str]
    """The stems of the call's own words. "Declined" is no failure where the call was to decline."""

    def read(self, result: Any, depth: int) -> Report:
        if depth > DEEPEST:
            return "unclear"
        if isinstance(result, str):
            return self._text(result.strip()[:300])
        if isinstance(result, list):
            reports = {
                self.read(item, depth + 1) for item in result[:100] if isinstance(item, dict) or len(result) == 1
            }
            return "unclear" if len(reports) > 1 else _worst(reports)
        if isinstance(result, dict):
            return _worst(self._object(result, depth))
        return "failed" if result is False else "worked"

    def _object(self, result: dict[str, Any], depth: int) -> Iterator[Report]:
        fields = fields_of(result)
        yield from self._flags_and_statuses(fields)
        for name, value in fields.items():
            if isinstance(value, dict | list) and (name in WRAPPERS or len(fields) == 1):
                yield self.read(value, depth + 1)
        if has_id_or_status(fields):
            yield from self._errors_beside_a_record(fields)
            return
        yield from self._messages(fields)
        if fields and not identifiers(result):
            if _is_error_status(fields.get("code")):
                yield "failed"
            if all(value is False for value in fields.values()):
                yield "unclear"

    def _flags_and_statuses(self, fields: dict[str, Any]) -> Iterator[Report]:
        statuses = [fields[name] for name in STATUS_FIELDS if name in fields]
        if _flags_failure(fields) or any(map(_is_error_status, statuses)):
            yield "failed"
        for status in statuses:
            word = self._failure_word(status) if isinstance(status, str) else None
            if word:
                yield "failed" if REFUSAL.fullmatch(word[0]) else "unclear"

    def _errors_beside_a_record(self, fields: dict[str, Any]) -> Iterator[Report]:
        """A record's text is its own data, so only a few fields are read, and only if they open like an error."""
        for text in map(fields.get, ("result", "type", "code")):
            if isinstance(text, str) and ERROR_TEXT.match(text[:300]):
                yield self._text(text[:300])

    def _messages(self, fields: dict[str, Any]) -> Iterator[Report]:
        for text in map(fields.get, TEXT_FIELDS):
            if isinstance(text, str) and (ERROR_TEXT.match(text[:300]) or self._failure_word(text)):
                yield self._text(text[:300])

    def _text(self, text: str) -> Report:
        """Reads text by its first phrase. No text at all is what a function without a result gives."""
        text = NO_FAILURES.sub("", text)
        headline = headline_of(text)
        if ERROR_TEXT.match(text):
            return "unclear" if _ends_in_a_success_word(headline) else "failed"
        if word := self._failure_word(text):
            # "No errors" and "Sent, but not read" have the words of a failure, and may be none.
            doubtful = re.match(r"(?i)\W*(?:no|0)\b", headline) or SUCCESS_WORD.search(headline[: word.start()])
            return "unclear" if doubtful or len(headline.split()) > 5 else "failed"
        if not text or SUCCESS_WORD.search(headline) or LONE_ID.fullmatch(text):
            return "worked"
        return "worked" if SUCCESS_WORD.search(text) and not FAILURE_WORD.search(text) else "unclear"

    def _failure_word(self, text: str) -> re.Match[str] | None:
        return next(
            (word for word in FAILURE_WORD.finditer(headline_of(text)) if word[0].lower()[:5] not in self.asked), None
        )


def _ends_in_a_success_word(headline: str) -> bool:
    """Whether a phrase that opens like an error may report work on one, as "Failure notice sent" does."""
    words = headline.rstrip(".!").split()
    is_noun_and_verb = len(words) == 3 and bool(re.fullmatch(r"(?i)error|failure|exception", words[0]))
    return is_noun_and_verb and bool(SUCCESS_WORD.fullmatch(words[2])) and not FAILURE_WORD.search(" ".join(words[1:]))


def headline_of(text: str) -> str:
    return HEADLINE.split(text[:300].replace("_", " "), maxsplit=1)[0]


def fields_of(result: Any) -> dict[str, Any]:
    """Returns an object's fields under names without their case or separators."""
    return {re.sub(r"[\W_]", "", str(key).lower()): result[key] for key in result} if isinstance(result, dict) else {}


def has_id_or_status(fields: dict[str, Any]) -> bool:
    """Beside an id or a status, text is the record's own, such as that of a message which was sent."""
    return not fields.keys().isdisjoint(("id", *STATUS_FIELDS)) or any(map(_is_on, map(fields.get, SUCCESS_FIELDS)))


def _flags_failure(fields: dict[str, Any]) -> bool:
    denied = any(fields.get(name) is not None and not _is_on(fields[name]) for name in SUCCESS_FIELDS)
    return denied or any(_is_on(fields.get(name)) for name in ERROR_FIELDS)


def _is_on(value: Any) -> bool:
    # A batch may keep an empty place for the error of each item, or a count of 0 for each kind.
    if isinstance(value, list):
        return any(item is not None for item in value)
    if isinstance(value, dict) and all(item in (None, 0, []) for item in value.values()):
        return False
    return bool(value) and not (isinstance(value, str) and value.lower() in ("false", "no", "none", "null", "0"))


def _is_error_status(value: Any) -> bool:
    return (number := as_number(value)) is not None and 400 <= number < 600


def _worst(reports: Iterable[Report]) -> Report:
    return min(reports, key=WORST_FIRST.index, default="worked")
