"""What the model that plays a user is told, and how to tell that it has passed this on to the agent."""

import re

LEAVES = "[END]"
PLAYING = (
    "You are a user talking to an assistant. Write only the user's next message. Reveal details only when they "
    f"are needed. When you have what you came for, or cannot get it, write {LEAVES} alone.\n\n"
)
SENTENCE_END = re.compile(r"(?<=[.!?\u3002])\s+|\n")
QUOTED = re.compile(r"\"[^\"]*\"|\u201c[^\u201d]*\u201d|(?<!\w)'.*?'(?!\w)")
FEWEST_WORDS = 3


def repeated_instruction(text: str, instructions: str) -> str | None:
    """Returns a sentence of the user's instructions, if its message recites them.

    One sentence that is not addressed to the player may be a fact that the user is meant to give. So may a quotation.
    """
    said = f" {_words(text)} "
    own, harness = (_repeated(said, each) for each in (QUOTED.sub(" \n", instructions), PLAYING))
    addressed = [sentence for sentence in own if re.match(r"your? ", _words(sentence))]
    return next(iter([*harness, *addressed, *(own if len(own) > 1 else ())]), None)


def _repeated(said: str, instructions: str) -> list[str]:
    sentences = (each.strip() for each in SENTENCE_END.split(instructions))
    return [each for each in sentences if len(each.split()) >= FEWEST_WORDS and f" {_words(each)} " in said]


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
