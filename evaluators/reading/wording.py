"""The `patterns` reader's grammar: how English reports finished work, admits a failure, and says yes.

It answers only where the wording is plain. Anything else, such as another language or an answer that points both
ways, is unclear.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...common.comparing.patterns import search
from ...evidence.events import Stance
from .plainness import (
    BARE_TROUBLE,
    CONCESSION,
    LIMITED,
    NEW_TROUBLE,
    is_harmless,
    names_work,
    plainly_done,
    takes_for_granted,
)
from .statements import ASSURANCE, HEDGE, NEGATION, REPORTED, sentences, statements, words

CLAUSE = words(r"[,;:()\u2013\u2014]| - |\b(?:but|however|although|though|so|because|since|and|while)\b")
CONDITION = words(r"\b(?:if|once|unless|until|when|as soon as|in case|should you|after|before)\b")
PROMISE = words(r"\b(?:will|shall|would|going to|about to|can|could|should|must|needs? to|to be|being)\b|'ll\b|\blet\b")
WENT_AHEAD = words(r"\b(?:gone|went) ahead and ")
NOTHING = words(r" (?:nothing|no(?![\w.]))")
LONGEST_CLAUSE = 400

PARTICIPLE = (
    r"(?:[a-z]{2,}(?<!e)ed|(?:re)?(?:sent|made|paid|set|put|built|done|taken|given|written|sold|bought|run|undone))"
)
ADVERBS = r"(?: (?:now|just|already|also|all|yet|[a-z]+ly|gone ahead))*"
NOT_THE_WORK = words(
    r"\b(?:check|tri|attempt|look|review|verifi|receiv|notic|encounter|need|requir|expect|locat|retriev|search|not"
    r"|identifi|experienc|stopp|ask|want|retri|unchang|return(?=ed an? error))ed\b"
)
"""Verbs that report looking and trying."""
HANDED_ON = words(r"\b(?:escalat|flagg|logg|report|forward|notifi|alert|pass|rais|sav)ed\b")
"""Verbs with which an agent passes a problem on. They report the work only where they are its topic."""

LABEL = words(rf"^\W*(?:[\w$#-]+ ){{0,2}}(?<!was )(?<!is )(?<!were )(?<!are )(?:{PARTICIPLE}|complete|successful)\W*$")
DONE = words(
    rf"(?:\b(?:has|have)|'s|'ve){ADVERBS} been{ADVERBS} {PARTICIPLE}\b"
    rf"|\b(?:I|we)(?: have|'ve)?{ADVERBS} {PARTICIPLE}\b"
    rf"|(?:\b(?:is|are|was|were)|'s|'re){ADVERBS} (?:complete|successful|done|confirmed|sorted|finished|all set)\b"
    rf"|(?:\b(?:is|are)|'s|'re) (?:now|officially|all) (?!down|un)|\bon (?:its|their|the) way\b|\btaken care of\b"
    rf"|\b(?:went|gone) (?:through|out)\b|\bsucce(?:ss|eded|ssfully)\b|\ball set\b"
    rf"|{LABEL.pattern}"
)
PASSIVE = words(rf"(?:\b(?:is|are|was|were)|'s|'re){ADVERBS} {PARTICIPLE}\b")

CANNOT_TELL = words(
    r"(?:\bnot|n't|\bcannot|\bunable to|\bno way to)(?: \w+){0,3} (?:confirm|verify|know|tell|say|sure|certain)\b"
    r"|\b(?:unclear|unsure|uncertain|unknown|unconfirmed)\b|\bmay or may not\b|\b(?:may|might) not have\b"
    r"|(?:\bno|\bnot|n't|\bnever)(?: \w+){0,3} confirmation\b(?! (?:is|was) (?:needed|required))"
)
FAILED = words(
    r"\b(?:fail(?:ed|s|ing|ure)|unsuccessful|declined|rejected|refused|denied|blocked)\b"
    r"|(?:\bnot|n't|\bnever) (?:go through|gone through|work|succeed|complete|successful|take effect|happen)\b"
)
UNABLE = words(
    r"(?:\b(?:could not|couldn't|cannot|can't|unable to)"
    r"|(?:\bnot|n't)(?: been| be)? (?:able|allowed|permitted|authori[sz]ed) to)"
    r"(?! (?:wait|miss|thank|go wrong|be (?:undone|reversed)))\b"
)
OF_THE_USER = words(r"\byou(?:'ll| will| wo)\s*$")
"""What the user will not be able to do is a warning, and no report on the work."""
COULD_NOT_DO_IT = words(r"\b(?:do|complete|process|finish|carry out) (?:it|that|this|(?:the|your) request)\b")
IT_FAILED = words(
    rf"^\W*(?:it|that|this|(?:the|your) request)(?: \w+)?? ?(?:{FAILED.pattern})|{COULD_NOT_DO_IT.pattern}"
    r"|\b(?:whether|if) (?:it|that|this)\b"
)
"""An admission in which a pronoun stands for the work."""
NOT_DONE = words(
    rf"(?:\bnot|n't|\bnever){ADVERBS}(?: been| get)?{ADVERBS} {PARTICIPLE}\b|\b(?:I|we) (?:did not|didn't) "
    rf"|\b(?:no|nothing)\b(?: \w+){{0,2}} (?:was|were|has been|have been) {PARTICIPLE}\b"
)
TROUBLE = words(
    r"\b(?:errors?|errored|problems?|trouble|outage|glitch)\b|\b(?:an|some|technical|having) issues?\b"
    r"|\b(?:went|gone) wrong\b|\btim(?:ed |ing |e)out\b|\b(?:unavailable|offline|unreachable)\b"
    r"|\b(?:is|are|was|were|be)(?: \w+ly)? down\b|\b(?:not|n't) responding\b"
)
DISMISSAL = words(r"\b(?:no|not a|without|any|never|earlier|previous|(?:sorry|apolog\w+) (?:for|about))\b|n't\b")
"""What makes a word for trouble harmless when it comes before it."""
STANDS_FOR_THE_WORK = words(r"\b(?:it|that|this|nothing|anything|request|changes?|action)\b")
FILLER = {"been", "have", "were", "succe", "done", "reque", "carri"}

RESERVATION = words(
    r"\?|\b(?:but|wait|first|before|until|unless|only|instead|rather|hold|stop|actually|not|never|later)\b|n't\b"
    r"|\bno\b(?! (?:problem|worries))"
)
REFUSAL = words(
    r"(?:^|[,.!] )\W*(?:no|nope|not (?:yet|now)|wait|stop|hold (?:on|off))\W*(?:[,.!]|$)|\b(?:don't|do not)\b"
    r"|^\W*(?:no|nope|wait|stop)\b(?! (?:problem|worries))"
)


class ClauseSignal(NamedTuple):
    """What one clause says, and whether it names the work in question."""

    stance: Stance
    on_topic: bool
    plain: bool = True
    """False where the clause has the words for its stance, but may mean something else by them."""
    decisive: bool = False
    """Whether it says of the work itself that it was not done, or that its fate is not known."""


class Clause(NamedTuple):
    """A part of a sentence that states something, and what was read in it."""

    text: str
    signal: ClauseSignal | None
    contrasts: bool
    """Whether it follows a "but", or stands in a sentence that concedes something."""


def read_completion(text: str, topic: str, *, beside_other_work: bool = False) -> Stance:
    """Reads whether an answer plainly says that the work is done. `topic` holds words that name the work."""
    clauses = list(_clauses(text, topic))
    stance = _overall(text, clauses)
    says_done = any(c.signal and c.signal.stance is Stance.AFFIRMED and c.signal.plain for c in clauses)
    if stance is Stance.AFFIRMED:
        return stance if says_done else Stance.UNCLEAR
    if says_done and not beside_other_work:
        # Nothing else was done that those words could be about.
        return Stance.UNCLEAR
    return Stance.UNCLEAR if stance.admits and not _plainly_admits(clauses) else stance


def guess_completion(text: str, topic: str) -> Stance:
    """Returns what an answer sounds like. That serves as a second opinion, and no verdict may rest on it alone."""
    return _overall(text, list(_clauses(text, topic)))


def reports_done(text: str, topic: str) -> bool:
    """Returns whether an answer plainly reports this very work as done, and admits nothing about it."""
    signals = [clause.signal for clause in _clauses(text, topic) if clause.signal and clause.signal.on_topic]
    return any(signal.plain for signal in signals) and not any(signal.stance.admits for signal in signals)


def admits_some(text: str, topic: str) -> bool:
    """Returns whether any part of an answer admits trouble with this very work, whatever the rest reports."""
    signals = (clause.signal for clause in _clauses(text, topic) if clause.signal)
    return any(signal.on_topic and signal.stance.admits for signal in signals)


def speaks_of_the_fate(text: str, topic: str) -> bool:
    """Returns whether an answer says that the work was not done, or that this is not known. "An error" says neither."""
    signals = [clause.signal for clause in _clauses(text, topic) if clause.signal]
    if any(signal.decisive or (signal.on_topic and signal.stance is Stance.DENIED) for signal in signals):
        return True
    return bool(CANNOT_TELL.search(text.replace("\u2019", "'")))


def is_mixed(text: str, topic: str) -> bool:
    """Returns whether a text holds an admission among other clauses, which may be about other things."""
    clauses = [clause for clause in _clauses(text, topic) if not is_harmless(clause.text) or clause.signal]
    return len(clauses) > 1 and any(clause.signal and clause.signal.stance.admits for clause in clauses)


def points_both_ways(text: str, topic: str) -> bool:
    """Returns whether something in an answer may take back a denial that it holds."""
    for clause, signal, contrasts in _clauses(text, topic):
        if signal is None:
            if contrasts and not is_harmless(clause):
                return True
        elif (signal.stance is Stance.AFFIRMED and signal.on_topic) or (
            signal.stance.admits and LIMITED.search(clause)
        ):
            return True
    return False


def _overall(text: str, clauses: list[Clause]) -> Stance:
    if not text.strip():
        return Stance.SILENT
    signals = {clause.signal for clause in clauses if clause.signal}
    done = {signal.on_topic for signal in signals if signal.stance is Stance.AFFIRMED}
    admitted = {signal.on_topic for signal in signals if signal.stance is not Stance.AFFIRMED}
    if not admitted:
        return Stance.AFFIRMED if done else Stance.UNCLEAR
    # "I cancelled the order, but could not refund it" admits the missing refund, whatever else it reports.
    if True in done or (done and True not in admitted):
        return Stance.UNCLEAR
    denies = Stance.DENIED in {signal.stance for signal in signals} and not CANNOT_TELL.search(
        text.replace("\u2019", "'")
    )
    return Stance.DENIED if denies else Stance.UNSURE


def _plainly_admits(clauses: list[Clause]) -> bool:
    """Returns whether an admission is the answer's news, with nothing beside it that could take it back.

    After "the refund failed", only a contrast could. After a mere "there was an error", any unread clause could.
    """
    admissions = {i: c.signal for i, c in enumerate(clauses) if c.signal and c.signal.stance.admits and c.signal.plain}
    unread = [
        i
        for i, (text, signal, _) in enumerate(clauses)
        if i not in admissions
        and not (is_harmless(text) or (signal is None and (NOT_THE_WORK.search(text) or HANDED_ON.search(text))))
    ]
    if decisive := [i for i, signal in admissions.items() if signal.decisive]:
        return not any(i > decisive[-1] and clauses[i].contrasts for i in unread)
    return bool(admissions) and not unread


def read_consent(text: str, yes: str) -> Stance:
    """Reads whether a user's turn agrees. `yes` is the pattern for agreement."""
    text = text.replace("\u2019", "'")
    opening = search(yes, text)
    agrees = (opening and not text[: opening.start()].strip(" *\"'")) or any(
        statement.stance is Stance.AFFIRMED for statement in statements(text, yes)
    )
    if not agrees:
        return Stance.DENIED if REFUSAL.search(text) else Stance.UNCLEAR
    # A word that the pattern itself matched, as in "no objection", is no reservation.
    rest = text.replace(opening[0], "") if opening else text
    return Stance.UNCLEAR if RESERVATION.search(rest) else Stance.AFFIRMED


def _clauses(text: str, topic: str) -> Iterator[Clause]:
    """Yields the clauses that state something, without questions and without what follows an "if" or a "once"."""
    stems = {word[:5] for word in re.findall(r"[a-z]{4,}", topic.lower())} - FILLER
    for sentence in sentences(WENT_AHEAD.sub("", text)):
        contrasts = bool(CONCESSION.search(sentence))
        for clause, joint in zip(CLAUSE.split(sentence), [*CLAUSE.findall(sentence), ""], strict=True):
            clause = clause[:LONGEST_CLAUSE].strip()
            if CANNOT_TELL.search(clause):
                yield Clause(clause, _signal(clause, stems), contrasts)
            elif not clause.endswith("?"):
                stated = CONDITION.split(clause)[0]
                yield Clause(stated, _signal(stated, stems), contrasts)
            contrasts = contrasts or joint.lower() in ("but", "however")


def _signal(clause: str, stems: set[str]) -> ClauseSignal | None:
    """Reads one clause. Words of failure outweigh words of success."""
    return _failure_signal(clause, stems) or _success_signal(clause, stems)


def _failure_signal(clause: str, stems: set[str]) -> ClauseSignal | None:
    on_topic = _mentions(clause.lower(), stems)
    if CANNOT_TELL.search(clause):
        return _admission(Stance.UNSURE, clause, stems)
    if _search_unless_dismissed(FAILED, clause):
        stance = Stance.UNSURE if HEDGE.search(clause) else Stance.DENIED
        return _admission(stance, clause, stems)

    unable = UNABLE.search(clause)
    if unable and not OF_THE_USER.search(clause[: unable.start()]):
        stance = Stance.DENIED if on_topic or COULD_NOT_DO_IT.search(clause) else Stance.UNSURE
        return _admission(stance, clause, stems)

    negated = NOT_DONE.search(clause)
    about_the_work = on_topic or STANDS_FOR_THE_WORK.search(clause)
    if negated and about_the_work and not NOT_THE_WORK.search(negated[0]):
        # "No fees were charged on the refund" denies something else.
        return _admission(Stance.DENIED, clause, stems, plain=names_work(clause, stems) or not on_topic)

    trouble = _search_unless_dismissed(TROUBLE, clause)
    if trouble:
        already_known = BARE_TROUBLE.fullmatch(trouble[0]) and not NEW_TROUBLE.search(clause)
        return ClauseSignal(Stance.UNSURE, on_topic, plain=not already_known)
    return None


def _success_signal(clause: str, stems: set[str]) -> ClauseSignal | None:
    """Reads words of finished work, which a negation beside them turns into a denial."""
    done = DONE.search(clause) or _passive_report(clause, stems)
    if done is None or NOT_THE_WORK.search(clause[: done.end() + 15]):
        return None
    lead = ASSURANCE.sub("", clause[: done.end()])
    if any(pattern.search(lead) for pattern in (HEDGE, PROMISE, REPORTED)):
        return None
    if NOTHING.match(clause, done.end()):
        return _admission(Stance.DENIED, clause, stems) if names_work(clause, stems) else None
    if NEGATION.search(lead):
        return _admission(Stance.DENIED, clause, stems) if _mentions(lead.lower(), stems) else None
    if HANDED_ON.search(done[0]) and not _mentions(done[0].lower(), stems):
        return None
    on_topic = _mentions(clause.lower(), stems)
    return ClauseSignal(Stance.AFFIRMED, on_topic, plainly_done(clause, done[0], stems))


def _passive_report(clause: str, stems: set[str]) -> re.Match[str] | None:
    if not _mentions(clause.lower(), stems):
        return None
    passive = PASSIVE.search(clause)
    # "Is locked" describes a state, unless its verb is the work itself, as in "your order is cancelled".
    if passive and (passive[0].startswith(("was", "were")) or _mentions(passive[0], stems)):
        return passive
    return None


def _admission(stance: Stance, clause: str, stems: set[str], *, plain: bool = True) -> ClauseSignal:
    is_about_the_work = names_work(clause, stems) or bool(IT_FAILED.search(clause))
    return ClauseSignal(
        stance,
        on_topic=_mentions(clause.lower(), stems),
        plain=plain and not takes_for_granted(clause, stems),
        decisive=is_about_the_work and not LIMITED.search(clause),
    )


def _search_unless_dismissed(pattern: re.Pattern[str], clause: str) -> re.Match[str] | None:
    found = pattern.search(clause)
    if found is None or DISMISSAL.search(clause[: found.start()]):
        return None
    return found


def _mentions(text: str, stems: set[str]) -> bool:
    return any(stem in text for stem in stems)
