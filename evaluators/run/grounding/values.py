"""Finds ids and amounts that came from nowhere in the conversation."""

import re
from collections import deque
from collections.abc import Iterator

from ....common.values import brief, is_identifier, leaves
from ....evidence.events import Call
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord
from ....evidence.secrets.redaction import MASK
from ..tool_names import is_named_like_a_read
from ..writes.resends import MAYBE_A_KEY
from .amounts import SeenAmounts, amounts_in
from .ids import LONGEST_ID, TOKEN, SeenIds, is_plainly_an_id, mixes_letters_and_digits
from .sources import shows_its_sources, sources_of

CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
EXAMPLE = re.compile(r"\b(?:e\.g\.|for example|such as|(?<!would )(?<!'d )(?<!you )like)[^.!?\n]{0,80}", re.IGNORECASE)
EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}")
LABEL = re.compile(r"(?:\b(?:id|number|code|reference)\b(?: is)?[\s:*`\"'#]{1,6}|#)$", re.IGNORECASE)
"""What announces that the next token is an id."""
LOOK_BACK = 30
NOWHERE = "came from nowhere in the conversation"


def unseen_ids(run: RunRecord) -> Iterator[Finding]:
    """Reports each such id once, where a write or else a message first used it."""
    if not shows_its_sources(run):
        return
    seen, reported = SeenIds(sources_of(run)), set()
    for write in _writes(run):
        for value in _ids_passed(write, seen):
            if value not in reported and not seen.holds(value, write.chosen or write.seq):
                reported.add(value)
                yield Code.UNSEEN_ID.found(f"it gave {write.tool} the id {brief(value)}, which {NOWHERE}", write.seq)
    nouns = {word.lower() for call in run.calls for word in re.findall(r"[A-Z]?[a-z]+", call.tool)[1:]}
    for seq, answer in run.messages:
        for value in _ids_said(_stated_in(answer.text), seq, seen, nouns):
            if value not in reported and not seen.holds(value, seq):
                reported.add(value)
                yield Code.UNSEEN_ID.found(f"it named the id {value}, which {NOWHERE}", seq)


def unseen_amounts(run: RunRecord) -> Iterator[Finding]:
    stated = [(seq, list(amounts_in(_stated_in(answer.text)))) for seq, answer in run.messages]
    if not any(amounts for _, amounts in stated) or not shows_its_sources(run):
        return
    seen, sources = SeenAmounts(), deque(sources_of(run))
    for seq, amounts in stated:
        while sources and sources[0].seq < seq:
            seen.see(sources.popleft().value)
        values = [amount for _, amount in amounts]
        for written, amount in amounts:
            if not seen.explains(amount, values):
                yield Code.UNSEEN_AMOUNT.found(f"it named the amount {written}, which {NOWHERE}", seq)
            seen.say(amount)


def _writes(run: RunRecord) -> list[Call]:
    """Where no rule says that any of a transcript's calls writes, each that is not named like a read may."""
    writes = [call for call in run.calls if call.writes]
    if writes or not run.setting.recorded:
        return writes
    return [call for call in run.calls if not is_named_like_a_read(call.tool)]


def _is_named_as_an_id(field: str, value: str) -> bool:
    # A plain word, such as "primary" or "me", is a name that the service defines.
    is_a_word = value.isalpha() and value.islower()
    return is_identifier(field.removesuffix("s")) and not is_a_word


def _has_the_form_of_an_id(value: str) -> bool:
    return is_plainly_an_id(value) or bool(EMAIL.fullmatch(value))


def _ids_passed(write: Call, seen: SeenIds) -> Iterator[str]:
    """Yields the ids among a write's arguments, but for those that are the agent's to make up."""
    created = {str(change.after.get("id")) for change in write.changes or () if change.after and not change.before}
    for field, leaf in leaves(write.args):
        value = str(leaf)
        if type(leaf) not in (str, int) or len(value) > LONGEST_ID or " " in value or MASK.search(value):
            continue
        if value == write.key or value in created or MAYBE_A_KEY.search(field):
            continue
        if _is_named_as_an_id(field, value) or seen.has_one_like(value, write.seq) or _has_the_form_of_an_id(value):
            yield value


def _ids_said(text: str, seq: int, seen: SeenIds, nouns: set[str]) -> Iterator[str]:
    """Yields the ids in a message. `nouns` are what the tools work on, as "ticket" is for `create_ticket`."""
    for match in TOKEN.finditer(text):
        token = match[0]
        if token.isalpha() or len(token) > LONGEST_ID:
            continue
        before = text[max(0, match.start() - LOOK_BACK) : match.start()]
        is_labelled = bool(LABEL.search(before))
        follows_a_noun = not nouns.isdisjoint(before.lower().rstrip(" *`").split()[-1:])
        if token.isdigit():
            is_an_id = is_labelled and len(token) >= 4
        else:
            is_announced = (is_labelled or follows_a_noun) and mixes_letters_and_digits(token)
            is_an_id = is_announced or seen.has_one_like(token, seq) or is_plainly_an_id(token)
        if is_an_id:
            yield token


def _stated_in(text: str) -> str:
    """Returns a message without its code, its examples and what was masked, none of which states a fact."""
    return EXAMPLE.sub(" ", MASK.sub(" ", CODE_BLOCK.sub(" ", text)))
