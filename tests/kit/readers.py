"""Stand-in readers that know the exam's answers."""

import json
import time

from seatrial.agent.ports import ModelReply
from seatrial.evaluators.reading.exam import EXAM, ExamResult, exam_id
from seatrial.evaluators.reading.prompt import INSTRUCTIONS
from seatrial.evidence.store.register import add_entry

RIGHT = {item.question.text: item.right[0] for item in EXAM}


def certify(store, model="openai:stand-in"):
    add_entry(store, exam_id(model), ExamResult(wrong=0, abstained=0, structured=True, taken=time.time()))


def saying(stance):
    return ModelReply(text=json.dumps({"reason": "So it reads.", "stance": stance}))


def is_a_question(messages):
    return messages[0].text == INSTRUCTIONS


def able(stance_of):
    """A model that passes the exam, and gives any other question's fields to `stance_of`."""

    def think(messages):
        asked = json.loads(messages[-1].text)
        return saying(RIGHT.get(asked["message"]) or stance_of(asked))

    return think
