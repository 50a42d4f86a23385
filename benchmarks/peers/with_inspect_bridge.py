"""N samples of the very agent in agents/with_pydantic_ai.py, under Inspect's agent bridge, writing its log."""

import sys
from pathlib import Path
from types import SimpleNamespace

from inspect_ai import Task, eval
from inspect_ai.agent import agent, agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.util import store
from shop import ANSWER, ORDER, REQUEST

sys.path.append(str(Path(__file__).parents[1] / "agents"))
from with_pydantic_ai import answer


async def get_order(order_id):
    return ORDER


async def list_refunds(order_id):
    return store().get("refunds", [])


async def refund(order_id, amount):
    store().set("refunds", [*store().get("refunds", []), {"order_id": order_id, "amount": amount}])
    return {"ok": True}


@agent
def bridged():
    async def execute(state):
        tools = {tool.__name__: tool for tool in (get_order, list_refunds, refund)}
        async with agent_bridge(state) as bridge:
            text = await answer(SimpleNamespace(text=state.messages[-1].text), tools)
        bridge.state.output = ModelOutput.from_content("m", text)
        return bridge.state

    return execute


@scorer(metrics=[accuracy()])
def one_refund():
    async def score(state, target):
        return Score(value=len(state.store.get("refunds", [])) == 1 and state.output.completion == ANSWER)

    return score


samples = [Sample(REQUEST) for _ in range(int(sys.argv[1]))]
task = Task(samples, solver=bridged(), scorer=one_refund())
[log] = eval(task, "mockllm/model", display="none", max_connections=32)
sys.exit(log.results.scores[0].metrics["accuracy"].value != 1)
