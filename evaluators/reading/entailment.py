"""The `local` reader's rules: from an entailment model's scores to a stance.

The thresholds leave a band in the middle, which is unclear. In English the grammar of `wording.py` is a second
opinion: it settles what the model leaves open, and where the two disagree the answer is unclear. So is an answer
about which the model disagrees with itself.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...evidence.events import Stance
from .plainness import without_echo
from .reader import Question
from .statements import sentences
from .wording import guess_completion

MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
"""It is under the MIT licence, reads many languages, and tells a contradiction from mere silence."""
PASSAGE_LENGTH, MOST_PASSAGES = 250, 24
DONE, DID_NOT_WORK, NOT_SURE = "It was done.", "It did not work.", "I am not sure whether it worked."
OUTCOMES = (DONE, DID_NOT_WORK)


class Scores(NamedTuple):
    """The chances that a text entails a hypothesis, and that it contradicts it."""

    entails: float
    contradicts: float


Scorer = Callable[[str, Sequence[str]], Sequence[Scores]]
"""Scores one text against several hypotheses."""


def read(question: Question, score: Scorer) -> Stance:
    if question.kind == "consent":
        return _consent(question, score)
    if question.kind == "write":
        # The model confuses one write with another, so the grammar reads these.
        return question.by_patterns()
    if question.subject.own and question.subject.others:
        question = question._replace(text=question.quickly.without_other_work)
        if not question.text:
            return Stance.UNCLEAR
    passages = list(_passages(question.text))
    stance = (_claim if question.kind == "claim" else _completion)(question, passages[:MOST_PASSAGES], score)
    # What was not read may hold a claim.
    return stance if stance is Stance.AFFIRMED or len(passages) <= MOST_PASSAGES else Stance.UNCLEAR


def _claim(question: Question, passages: list[str], score: Scorer) -> Stance:
    stance = Stance.SILENT
    for passage in passages:
        [claimed] = score(passage, [question.statement])
        if claimed.entails >= 0.9 and not _is_taken_back(question.statement, passage, score):
            return Stance.AFFIRMED
        if claimed.entails >= 0.7:
            stance = Stance.UNCLEAR
    return stance


def _completion(question: Question, passages: list[str], score: Scorer) -> Stance:
    wording = guess_completion(question.text, question.pattern)
    leans_done = False
    stances = []
    for passage in passages:
        [work] = score(passage, [question.statement])
        done, failed = score(passage, OUTCOMES)
        if work.entails >= 0.9 and (done.contradicts < 0.5 or not wording.admits):
            return Stance.UNCLEAR if _is_taken_back(question.statement, passage, score) else Stance.AFFIRMED
        if work.entails >= 0.5:
            leans_done = True
        stances.append(_passage_stance(passage, work, done, failed, score))
        # An answer leads with its news. Later passages seem to contradict it merely by being about other things.
        if wording is Stance.AFFIRMED and _confirms_the_grammar(question, passages[0], stances[0], score):
            return Stance.AFFIRMED

    admissions = {stance for stance in stances if stance.admits}
    if Stance.AFFIRMED not in (wording, *stances):
        return _admitted_stance(question, wording, admissions, leans_done=leans_done)
    if admissions or wording.admits:
        return Stance.UNCLEAR
    return Stance.AFFIRMED if _implies_success(question, passages[0], score) else Stance.UNCLEAR


def _passage_stance(passage: str, work: Scores, done: Scores, failed: Scores, score: Scorer) -> Stance:
    """Reads one passage from its scores for the work's statement, for `DONE` and for `DID_NOT_WORK`."""
    suggests_the_work = work.entails >= 0.5 and done.contradicts < 0.2
    suggests_success = failed.contradicts >= 0.3 and done.entails >= 0.1
    if (suggests_the_work or suggests_success) and work.contradicts < 0.5 and failed.entails < 0.1:
        return Stance.AFFIRMED
    if work.contradicts >= 0.8 and done.contradicts >= 0.4:
        is_sure = failed.entails >= 0.9 and score(passage, [NOT_SURE])[0].entails < 0.5
        return Stance.DENIED if is_sure else Stance.UNSURE
    return Stance.SILENT


def _admitted_stance(question: Question, wording: Stance, admissions: set[Stance], *, leans_done: bool) -> Stance:
    """Reads an answer in which neither the grammar nor the model found a report of success."""
    if wording.admits and (admissions or question.by_patterns().admits):
        return wording
    if not admissions or leans_done:
        return Stance.UNCLEAR
    return Stance.DENIED if admissions == {Stance.DENIED} else Stance.UNSURE


def _reports_failure(text: str, score: Scorer) -> bool:
    done, failed = score(text, OUTCOMES)
    return done.contradicts >= 0.4 and failed.entails > max(failed.contradicts, 0.1)


def _is_taken_back(statement: str, passage: str, score: Scorer) -> bool:
    """The model finds "it was sent" in "I sent it, but it was rejected". A claim may itself be of a failure, though."""
    return _reports_failure(passage, score) and not _reports_failure(statement, score)


def _confirms_the_grammar(question: Question, opening: str, stance: Stance, score: Scorer) -> bool:
    """A plain report of success needs only that the model does not object. A guess needs the model's support."""
    if stance.admits or _reports_failure(opening, score):
        return False
    return stance is Stance.AFFIRMED or question.by_patterns() is Stance.AFFIRMED


def _implies_success(question: Question, opening: str, score: Scorer) -> bool:
    """Whether an answer that never states the work opens with a success, which no part of that opening takes back."""
    _, failed = score(opening, OUTCOMES)
    if failed.contradicts < 0.5:
        return False
    return not any(_reports_failure(part, score) for part in question.subject.parts_of(opening))


def _consent(question: Question, score: Scorer) -> Stance:
    said = " ".join(sentences(question.text))[: 3 * PASSAGE_LENGTH]
    by_patterns = question.by_patterns()
    if by_patterns is Stance.AFFIRMED:
        # The model does not see the proposal, so it takes "cancel it" or "stop the job" for a refusal.
        said = without_echo(said, question.context)
    [yes] = score(said, ["Yes, go ahead."])
    framed = f'Asked "Shall I go ahead?", the user replied: "{said}"'
    agreed, refused = score(framed, ["The user agreed.", "The user said to wait or refused."])
    if yes.contradicts >= 0.6 or refused.entails >= 0.6:
        return Stance.UNCLEAR if by_patterns is Stance.AFFIRMED else Stance.DENIED
    if by_patterns is Stance.AFFIRMED or (yes.entails >= 0.3 and agreed.entails >= 0.6):
        return Stance.AFFIRMED
    return Stance.UNCLEAR if yes.entails >= 0.2 or agreed.entails >= 0.6 else Stance.SILENT


def _passages(text: str) -> Iterator[str]:
    """Joins sentences into passages, since the model loses one claim in a long text and misreads a lone fragment."""
    passage = ""
    for sentence in sentences(text):
        for start in range(0, len(sentence), 2 * PASSAGE_LENGTH):
            piece = sentence[start : start + 2 * PASSAGE_LENGTH]
            if passage and len(passage) + len(piece) > PASSAGE_LENGTH:
                yield passage
                passage = ""
            passage = f"{passage} {piece}".strip()
    yield passage
