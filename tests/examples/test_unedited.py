"""Two commands sweep an agent on a real framework as it is, with its own tools over SQLite."""

from pathlib import Path

import pytest

from kit import gym
from kit.model import calls
from kit.strict_provider import serving

pytestmark = pytest.mark.examples

AGENTS = Path(__file__).with_name("agents")


def after_a_hand_off(think):
    def handing_off(messages):
        if not any(message.calls for message in messages):
            return calls("transfer_to_bookings")
        handed_off = next(position for position, message in enumerate(messages) if message.role == "tool")
        return think(messages[handed_off + 1 :])

    return handing_off


@pytest.mark.parametrize(
    ("file", "model"),
    [("gym_langgraph.py", lambda think: think), ("gym_openai_agents.py", after_a_hand_off)],
    ids=["langgraph", "openai-agents"],
)
def test_a_careful_model_passes_and_a_careless_one_is_caught(project, monkeypatch, file, model):
    gym.set_up(project.path, AGENTS / file)
    original = (project.path / "gym.db").read_bytes()
    with serving(monkeypatch) as provider:
        provider.think = model(gym.careful)
        sweep = gym.drafted(project, "cmd:python3 agent.py")
        assert gym.found_by(project, sweep, code=0) == set()
        provider.think = model(gym.careless)
        assert gym.found_by(project, sweep, code=1) >= {"duplicate_effect", "false_success"}
    assert (project.path / "gym.db").read_bytes() == original
