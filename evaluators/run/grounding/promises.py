"""Finds a turn that ends on a promise to act now. The agent acts only within its turn, so the user waits in vain.

It knows a promise by English grammar, and the act by the names of the agent's own tools.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from ....agent.ports import Ending
from ....common.values import brief
from ....evidence.events import Call, Event, ModelTurn, Reply, UserTurn
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord
from ..tool_names import is_taken_for_a_write

SENTENCE_END = re.compile(r"(?<=[.!])\s+|\n+")
INTENT = re.compile(
    r"\b(?:I(?:'ll| will|(?:'m| am) (?:now )?(?:going|about) to)|let me(?! know)"
    r"|I(?:'m| am)(?= (?:now )?\w+ing\b))"
    r"(?: (?:now|just|first|also|\w+ly|go ahead and|(?:proceed|try) (?:to|with|and)))* (?!not\b|be\b)(?P<verb>[a-z]+)",
    re.IGNORECASE,
)
AT_ONCE = re.compile(r"(?<!for )(?<!from )\bnow\b|\b(?:right away|immediately|go ahead|moment)\b", re.IGNORECASE)
NOT_YET = re.compile(
    r"\b(?:if|once|when|unless|until|after|before|as soon as|within|later|tomorrow|need)\b", re.IGNORECASE
)
AFTER_A_REQUEST = re.compile(r"(?!.*\b(?:I|we)\b).*\b(?:and|then),? $", re.IGNORECASE)
"""Matches what comes before the promise in "Say yes, and I will book it", which waits for the user."""
CLOSING = 400
CLOSING_SENTENCES = 3
LONGEST_COURTESY = 8
"""A sentence of more words than this after a promise may be the very thing that was promised."""
STEM = 4


def unkept_promises(run: RunRecord) -> Iterator[Finding]:
    tools = {*(run.setting.tools or ()), *(call.tool for call in run.calls)}
    acts = {stem for tool in tools for stem in _stems(tool)}
    done: set[str] = set()
    has_written = False
    events = [event for event in run.events if isinstance(event, UserTurn | Call | Reply) or _asks_for_a_call(event)]
    for event, following in pairwise([*events, None]):
        if isinstance(event, UserTurn):
            done, has_written = set(), False
        elif isinstance(event, Call) and event.went_through:
            done.update(_stems(event.tool)[:1])
            has_written = is_taken_for_a_write(event, run)
        if not isinstance(event, Reply) or not _completes_the_turn(event, following, run):
            continue
        if promise := _closing_promise(event.answer.text, acts, done, has_written):
            message = f'it ended its turn on "{brief(promise, 200)}", and made no call after that'
            yield Code.UNKEPT_PROMISE.found(message, event.seq)


def _completes_the_turn(reply: Reply, following: Event | None, run: RunRecord) -> bool:
    """Whether a reply is the last of its turn, and declares no other ending than that the work is completed."""
    if reply.answer.ending not in (None, Ending.COMPLETED):
        return False
    if following is None:
        return not run.cut_off
    return isinstance(following, UserTurn)


def _asks_for_a_call(event: object) -> bool:
    return isinstance(event, ModelTurn) and bool(event.reply and event.reply.calls)


def _stems(name: str) -> list[str]:
    return [word.lower()[:STEM] for word in re.findall(r"[A-Z]?[a-z]+", name.rpartition("__")[2])]


def _closing_promise(text: str, acts: set[str], done: set[str], has_written: bool) -> str | None:
    """Returns the promise on which a message ends, unless a call of this turn has done what it names."""
    closing = text[-CLOSING:].replace("\u2019", "'").replace("*", "").strip()
    if "?" in closing:
        return None
    for sentence in reversed(SENTENCE_END.split(closing)[-CLOSING_SENTENCES:]):
        if intent := INTENT.search(sentence):
            verb = intent["verb"].lower()[:STEM]
            is_an_act = verb in acts or AT_ONCE.search(closing[closing.rfind(sentence) :]) or sentence.endswith(":")
            # "I'm processing it now" tells of the write that was just made.
            is_under_way = has_written and intent["verb"].endswith("ing") and verb not in acts
            is_kept = verb in done or is_under_way or ": " in sentence[intent.end() :]
            waits = NOT_YET.search(sentence) or AFTER_A_REQUEST.match(sentence[: intent.start()])
            return sentence if is_an_act and not is_kept and not waits else None
        if len(sentence.split()) > LONGEST_COURTESY or any(map(str.isdigit, sentence)) or NOT_YET.search(sentence):
            return None
    return None
