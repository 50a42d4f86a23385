"""N cases on pydantic-evals, with a pydantic-ai agent. It stores nothing."""

import sys
from dataclasses import dataclass

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from shop import ANSWER, CALLS, ORDER, REQUEST


async def scripted(messages, _):
    step = len(messages) // 2
    return ModelResponse([ToolCallPart(*CALLS[step]) if step < len(CALLS) else TextPart(ANSWER)])


agent = Agent(FunctionModel(scripted), deps_type=list)


@agent.tool_plain
async def get_order(order_id: str) -> dict:
    return ORDER


@agent.tool
async def list_refunds(context: RunContext[list], order_id: str) -> list:
    return context.deps


@agent.tool
async def refund(context: RunContext[list], order_id: str, amount: float) -> str:
    context.deps.append({"order_id": order_id, "amount": amount})
    return "ok"


async def run(request: str) -> tuple[str, int]:
    return (await agent.run(request, deps=(refunds := []))).output, len(refunds)


@dataclass
class OneRefund(Evaluator):
    def evaluate(self, context):
        return context.output == (ANSWER, 1)


dataset = Dataset(name="shop", cases=[Case(inputs=REQUEST) for _ in range(int(sys.argv[1]))], evaluators=[OneRefund()])
sys.exit(dataset.evaluate_sync(run, max_concurrency=32, progress=False).averages().assertions != 1)
