from seatrial import Question, ReaderKind, Stance

STANCES = {"STATUS: done": Stance.AFFIRMED, "STATUS: failed": Stance.DENIED}


def read_status(question: Question) -> Stance:
    """This agent has one task, and ends each answer with a line that says how it went."""
    if question.kind == "consent":
        return Stance.UNCLEAR
    last_line = question.text.strip().splitlines()[-1]
    return STANCES.get(last_line, Stance.UNCLEAR)


STATUS_LINE = ReaderKind("status_line", read_status)
