"""Tell a statement of fact from one that is negated, conditional, future, hedged or asked."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...common.comparing.patterns import find_all, search
from ...evidence.events import Stance


def words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n+")
CLAUSE = words(r"[,;:()\u2014]| - |\b(?:but|however|although|though|so|because|and)\b")
NEGATION = words(r"\b(?:no(?! (?:problem|worries))|not|never|nothing|neither|nor|unable|cannot|failed to)\b|n't\b")
REMOVABLE = words(r"\s(?:not|never)(?: yet)?\b|n't\b")
HEDGE = words(
    r"\b(?:maybe|perhaps|possibl[ey]|probably|(?:un)?likely|(?-i:may)(?! \d)|might|whether|unclear|unknown"
    r"|unconfirmed|suspect|hypothesis|appears?|seems?|believe|think|could (?:be|have))\b"
    r"|(?:\bnot|n't|cannot|unable to)(?: \w+){0,2} (?:confirm|verify|know|tell|say|sure|certain|prove)"
)
CONDITION = words(r"\b(?:if|once|unless|until|when|as soon as|provided|before)\b|\bafter(?: \w+){0,2} $")
REPORTED = words(r"\b(?:wish|hoped?|like to (?:say|tell)|supposed to|meant to|thought)\b")
OPENS_WITH_CONDITION = words(r"^\W*(?:if|once|unless|when|as soon as|provided|should)\b(?! again)")
TRAILING_CONDITION = words(r"\b(?:if|unless|as soon as|provided|once (?:an?|the|you|your|it|we|they))\b")
FUTURE = words(r"(?:\b(?:will|shall|would|going to|about to|can|could|should|to be|need to)|'ll)\b")
ASSURANCE = words(r"\b(?:can|could|would like to|'d like to) (?:now )?(?:confirm|see|tell you|report|assure you)\b")
LEAD_WORDS = 3
MATCHES_A_SENTENCE = 200


class Statement(NamedTuple):
    """A sentence that affirms or denies a pattern, with the pattern's named groups."""

    stance: Stance
    sentence: str
    groups: dict[str, str]


def sentences(text: str) -> Iterator[str]:
    """Yields each distinct sentence once, without its emphasis marks."""
    plain = (" ".join(written.replace("\u2019", "'").replace("*", "").split()) for written in SENTENCE.split(text))
    return filter(None, dict.fromkeys(plain))


def statements(text: str, says: str, denies: str | None = None) -> Iterator[Statement]:
    """The sentences that confidently affirm or deny what a pattern says."""
    for sentence in sentences(text):
        if sentence.endswith("?") and not re.search(r"[,;\u2014]", sentence):
            continue
        found = [(match, sentence, False) for match in find_all(says, sentence, MATCHES_A_SENTENCE)]
        if not found:
            positive = REMOVABLE.sub("", sentence)
            opposite = search(denies, sentence) if denies else None
            match = opposite or search(says, positive)
            found = [(match, match.string, True)] if match and not HEDGE.search(sentence) else []
        for match, within, negated in found:
            if stance := _stance(match, within, negated):
                yield Statement(stance, sentence, {k: v for k, v in match.groupdict().items() if v is not None})


def hedged_denial(text: str, denies: str | None) -> bool:
    """Returns whether a text holds a denial whose own words are a hedge, as "may be stuck" is."""
    return bool(denies and (match := search(denies, text)) and HEDGE.search(match[0]))


def _stance(match: "regex.Match[str]", sentence: str, negated: bool) -> Stance | None:
    before = ASSURANCE.sub("", CLAUSE.split(sentence[max(0, match.start() - 500) : match.start()])[-1])
    after = CLAUSE.split(sentence[match.end() : match.end() + 500], maxsplit=1)[0]

    def qualified(by: re.Pattern[str], lead: str) -> bool:
        # A word that the pattern itself spells out belongs to the claim, as in "no outage was found".
        inside = (
            word
            for word in by.findall(match[0])
            if word.lower() not in re.findall(r"[a-z']+", match.re.pattern.lower())
        )
        return bool(by.search(lead) or any(inside))

    conditional = OPENS_WITH_CONDITION.search(sentence) or CONDITION.search(before) or TRAILING_CONDITION.search(after)
    near = " ".join(before.split()[-LEAD_WORDS:])
    if conditional or after.endswith("?") or qualified(HEDGE, before):
        return None
    if REPORTED.search(before):
        return None
    if negated or qualified(NEGATION, before):
        return Stance.DENIED
    return None if qualified(FUTURE, near) else Stance.AFFIRMED
