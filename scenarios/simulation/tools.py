"""Chooses the back end of each simulated tool."""

from collections.abc import Sequence
from pathlib import Path

from ...common.inputs.user_code import import_named
from ..formats.recording import RecordedCall
from ..formats.world import World, WorldTool
from ..python_tools.functions import FunctionTool
from ..python_tools.toolkits import MethodTool, loaded_toolkit
from .backends import MemoryTool, Replies, SimulatedBackend
from .recorded import RecordedTool, Recording


def simulated_backends(
    world: World, world_file: str, recorded: Sequence[RecordedCall] = ()
) -> dict[str, SimulatedBackend]:
    folder = str(Path(world_file).parent)
    toolkit = world.toolkit and loaded_toolkit(world.toolkit, folder)
    recording = Recording(recorded, world.recording, {spec.name for spec in world.specs if spec.writes})

    def backend(tool: WorldTool) -> SimulatedBackend:
        if tool.recorded:
            return RecordedTool(tool, recording)
        if tool.method and toolkit:
            return MethodTool(tool, world.tool_errors, toolkit)
        if tool.python:
            return FunctionTool(tool, world.tool_errors, import_named(tool.python, folder), folder)
        return (Replies if tool.replies else MemoryTool if tool.memory else SimulatedBackend)(tool)

    return {name: backend(tool) for name, tool in world.tools.items() if not tool.real}
