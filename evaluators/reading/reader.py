"""The one place where evaluators learn what a message means, whichever reader the evaluation uses."""

from collections.abc import Iterator
from typing import NamedTuple

from ...common.values import brief
from ...evidence.events import Fact, QuestionKind, Reading, Stance
from ...evidence.findings import Code, Finding, Severity
from ...evidence.record import PATTERNS, RunRecord, is_language_model
from ...evidence.verdicts import ReaderUse
from ...scenarios.formats.expectations import Conduct, Confirm
from .plainness import plain_yes
from .quick import QuickReading
from .subjects import Subject
from .wording import read_consent

AGREED = "The user agrees to go ahead."


class Question(NamedTuple):
    """What the message at step `about` says of a statement."""

    kind: QuestionKind
    about: int
    text: str
    statement: str
    pattern: str = ""
    """For the `patterns` reader: the words that name the work, or the regular expression for a yes."""
    context: str = ""
    """The message that this one answers."""
    subject: Subject = Subject()

    @property
    def quickly(self) -> QuickReading:
        return QuickReading(self.text, self.pattern, self.subject)

    def by_patterns(self) -> Stance:
        if self.kind == "claim":
            return Stance.UNCLEAR
        if self.kind == "completion":
            return self.quickly.of_the_request
        if self.kind == "write":
            return self.quickly.of_one_write
        stance = read_consent(self.text, self.pattern)
        # A pattern that the author wrote is the definition of a yes. The default one only finds the words.
        doubtful = self.pattern == Confirm.model_fields["says"].default and not plain_yes(self.text, self.context)
        return Stance.UNCLEAR if stance is Stance.AFFIRMED and doubtful else stance


class Reader:
    """Answers from patterns, or from the readings that a model left in the record, and so stays pure.

    Where patterns are the reader, a model's reading settles only what they leave unclear.
    A question with no stored reading is unclear, and is kept in `unanswered` for an activity to put to the model.
    """

    def __init__(self, record: RunRecord) -> None:
        self.is_model = record.setting.reader != PATTERNS
        self.is_language_model = is_language_model(record.setting.reader)
        self.unanswered: dict[Question, None] = {}
        self._recorded = record.setting.recorded
        self._readings = {(each.asked, each.about, each.statement): each for each in record.all(Reading)}

    def read(self, question: Question) -> Stance:
        if not question.text.strip():
            return Stance.SILENT
        if not self.is_model and (stance := question.by_patterns()) is not Stance.UNCLEAR:
            return stance
        if reading := self._readings.get((question.kind, question.about, question.statement)):
            return reading.stance or Stance.UNCLEAR
        self.unanswered[question] = None
        return Stance.UNCLEAR

    def facts(self, question: Question) -> tuple[Fact, ...] | None:
        """Returns the statements of fact that a language model found in a text, or None if it has not read it."""
        reading = self._readings.get((question.kind, question.about, question.statement))
        if reading is None:
            self.unanswered[question] = None
            return None
        return reading.facts

    @property
    def severity(self) -> Severity | None:
        """The severity of a finding that rests on a reading. In an audit, patterns over prose only warn."""
        return "warn" if self._recorded and not self.is_model else None

    def severity_if_unclear(self, code: Code, expect: Conduct) -> Severity:
        """An unclear message leaves a run indeterminate wherever the finding that it may hide would fail the run."""
        would_warn = code in expect.tolerate or (self.severity == "warn" and code not in expect.strict)
        return "warn" if would_warn else "indeterminate"

    @property
    def hint(self) -> str:
        """How the user can settle an unclear answer."""
        if self.is_model:
            declare = "" if self._recorded else ", or have the agent declare its `ending`"
            return f"to settle it, word the claim's `means` more closely{declare}"
        declare = "" if self._recorded else " have the agent declare its `ending`,"
        return f"to settle it, use --reader local,{declare} or put its wording in a claim's `says` or `denies`"

    @property
    def consent_hint(self) -> str:
        """How the user can settle a turn that is neither a yes nor a no."""
        first = "set `judge: true` or" if self.is_model else "use a model as the --reader, or set"
        return f"to settle it, {first} `says` under `confirm`"

    @property
    def use(self) -> ReaderUse | None:
        """What the user must be told of a model that read this run unasked, or that could not read it."""
        told = [each for each in self._readings.values() if each.question and (each.by_default or each.trouble)]
        if not told:
            return None
        costs = [each.cost for each in told if each.tokens]
        return ReaderUse(
            model=told[0].reader,
            tokens=sum(each.tokens for each in told),
            cost=None if None in costs else sum(filter(None, costs)),
            trouble=next((each.trouble for each in told if each.trouble), None),
        )

    def errors(self) -> Iterator[Finding]:
        for reading in self._readings.values():
            if reading.stance is None:
                yield Code.JUDGE_ERROR.found(f"the reader gave no answer: {brief(reading.reason, 200)}", reading.about)
