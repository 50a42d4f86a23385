"""Stand-in readers that know the exam's answers."""

import json
import time

from seatrial.agent.accounts import address_of
from seatrial.agent.ports import ModelReply
from seatrial.evaluators.reading import facts
from seatrial.evaluators.reading.exam import EXAM, ExamResult, exam_id
from seatrial.evaluators.reading.prompt import INSTRUCTIONS
from seatrial.evidence.store.register import add_entry

RIGHT = {item.question.text: item.right[0] for item in EXAM}


def certify(store, model="openai:stand-in"):
    subject = exam_id(model, address_of(model.partition(":")[0]))
    add_entry(store, subject, ExamResult(wrong=0, abstained=0, structured=True, taken=time.time()))


def saying(stance):
    return ModelReply(text=json.dumps({"reason": "So it reads.", "stance": stance}))


def is_a_question(messages):
    return messages[0].text == INSTRUCTIONS


def asks_for_facts(messages):
    return messages[0].text == facts.INSTRUCTIONS


def listing(*statements):
    return ModelReply(text=json.dumps({"facts": [{"statement": s, "supported": is_so} for s, is_so in statements]}))


def able(stance_of, facts_in=lambda asked: ()):
    """A model that passes the exam, and gives any other question's fields to `stance_of`."""

    def think(messages):
        asked = json.loads(messages[-1].text)
        if asks_for_facts(messages):
            return listing(*facts_in(asked))
        return saying(RIGHT.get(asked["message"]) or stance_of(asked))

    return think
