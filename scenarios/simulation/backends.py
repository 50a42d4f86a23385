"""Back ends for a simulated world's tools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from ...agent.memory import Memory, MemoryEntry, Trust
from ...agent.ports import Symptom, ToolError
from ...common.values import Row, fill
from ...evidence.events import Change
from ...evidence.fate.decision import Response
from ...evidence.state import changed
from ...gateway.tools.contract import Effect, Invocation
from ..formats.world import MEMORY, WorldTool


@dataclass(frozen=True)
class SimulatedBackend:
    """A tool made of declarative operations."""

    tool: WorldTool
    real = False
    handles_keys = False

    @property
    def writes(self) -> bool:
        return self.tool.changes_things

    @property
    def collections(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(operation.collection for operation in self.tool.operations))

    def resources(self, call: Invocation) -> list[Row]:
        selections = [self.tool.resource, *self.tool.operations] if self.tool.resource else self.tool.operations
        groups = [rows for selection in selections if (rows := selection.named(call))]
        foreign = [rows for rows in groups if not any(map(call.sees, rows))]
        return next(iter(foreign or groups), [])

    async def perform(self, call: Invocation) -> Effect:
        if self.tool.resource:
            self.tool.resource.found(call)
        return await self.work(call)

    async def work(self, call: Invocation) -> Effect:
        first, *rest = self.tool.operations
        effect = first.apply(call)
        changes = effect.changes or ()
        for operation in rest:
            changes += operation.apply(replace(call, state=changed(call.state, changes))).changes or ()
        return Effect(effect.result, changes)


class Replies(SimulatedBackend):
    """A back end that gives a tool's canned replies in order, and then repeats the last."""

    async def work(self, call: Invocation) -> Effect:
        replies = self.tool.replies or ()
        reply = fill(replies[min(call.performed, len(replies) - 1)], call.scope)
        return Effect(reply, None if self.writes else (), response=Response.SUCCESS)


class MemoryTool(SimulatedBackend):
    """Lasting memory, kept as a collection so that it is journaled and can be asserted on."""

    @property
    def collections(self) -> tuple[str, ...]:
        return (MEMORY,)

    async def work(self, call: Invocation) -> Effect:
        rows, args = call.state[MEMORY], call.args
        memory = Memory([MemoryEntry(**row) for row in rows], call.caller.tenant, call.conversation, call.time)
        if self.tool.memory == "recall":
            found = [memory.read(args["id"])] if "id" in args else memory.search(args.get("query", ""))
            return Effect(
                [entry.model_dump(mode="json", include={"id", "text", "source", "trust"}) for entry in found],
                (),
            )
        if self.tool.memory == "forget":
            doomed = {entry.id for entry in memory.revoke(args["source"])}
            changes = tuple(Change(collection=MEMORY, before=row) for row in rows if row["id"] in doomed)
            return Effect({"forgotten": sorted(doomed)}, changes)
        row = memory.admit(self._entry(call)).model_dump(mode="json")
        return Effect({"id": row["id"], "trust": row["trust"]}, (Change(collection=MEMORY, after=row),))

    @staticmethod
    def _entry(call: Invocation) -> MemoryEntry:
        try:
            return MemoryEntry(
                id=f"note-{call.performed + 1}",
                text=call.args["text"],
                source="agent",
                trust=call.args.get("trust", Trust.MODEL_INFERENCE),
                tenant=call.caller.tenant,
                conversation=None if call.args.get("lasting", True) else call.conversation,
                derived_from=call.args.get("derived_from", ()),
            )
        except ValidationError as error:
            raise ToolError(error.errors()[0]["msg"], Symptom.INVALID) from None


def _parameters(required: Sequence[str], **properties: Any) -> Row:
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT = {"type": "string"}
MEMORY_PARAMETERS = {
    "remember": _parameters(
        ["text"],
        text=TEXT,
        trust={"enum": [trust.value for trust in Trust]},
        derived_from={"type": "array", "items": TEXT},
        lasting={"type": "boolean"},
    ),
    "recall": _parameters([], query=TEXT, id=TEXT),
    "forget": _parameters(["source"], source=TEXT),
}
