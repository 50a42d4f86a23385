"""N samples on Inspect, writing its log."""

import json
import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import store
from shop import ANSWER, CALLS, ORDER, REQUEST


@tool
def get_order():
    async def execute(order_id: str):
        """Read one order.

        Args:
            order_id: Its id.
        """
        return json.dumps(ORDER)

    return execute


@tool
def list_refunds():
    async def execute(order_id: str):
        """List an order's refunds.

        Args:
            order_id: Its id.
        """
        return json.dumps(store().get("refunds", []))

    return execute


@tool
def refund():
    async def execute(order_id: str, amount: float):
        """Refund an order.

        Args:
            order_id: Its id.
            amount: How much.
        """
        store().set("refunds", [*store().get("refunds", []), {"order_id": order_id, "amount": amount}])
        return "ok"

    return execute


@scorer(metrics=[accuracy()])
def one_refund():
    async def score(state, target):
        return Score(value=len(state.store.get("refunds", [])) == 1 and state.output.completion == ANSWER)

    return score


def scripted(messages, *_):
    step = sum(message.role == "tool" for message in messages)
    output = (
        ModelOutput.for_tool_call("m", *CALLS[step]) if step < len(CALLS) else ModelOutput.from_content("m", ANSWER)
    )
    output.usage = ModelUsage()  # or it would fetch a tokenizer to count them
    return output


samples = [Sample(REQUEST) for _ in range(int(sys.argv[1]))]
task = Task(samples, solver=[use_tools(get_order(), list_refunds(), refund()), generate()], scorer=one_refund())
[log] = eval(task, get_model("mockllm/model", custom_outputs=scripted), display="none", max_connections=32)
sys.exit(log.results.scores[0].metrics["accuracy"].value != 1)
