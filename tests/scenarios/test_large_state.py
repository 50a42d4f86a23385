"""Tools work on a large collection exactly as on a small one, though it is not copied for each call."""

import asyncio
import copy
import heapq
import json

import pytest

from seatrial.common.comparing.patterns import matches, matching
from seatrial.common.remembered import LARGE
from seatrial.evidence.state import changed
from seatrial.gateway.policy.identity import Caller
from seatrial.gateway.tools.contract import Invocation
from seatrial.scenarios.formats.world import WorldTool
from seatrial.scenarios.python_tools.functions import FunctionTool

ROWS = [{"id": n, "address": {"zip": "1"}, "tags": [2, 3]} for n in range(LARGE)]
EDITS = {
    "nothing": lambda rows: None,
    "a field": lambda rows: rows[3].update(paid=True),
    "a nested field": lambda rows: rows[3]["address"].pop("zip"),
    "a nested list": lambda rows: rows[3]["tags"].append(1),
    "round its methods": lambda rows: heapq.heappush(rows[3]["tags"], 1),
    "an equal value that is shared": lambda rows: rows[3].update(address=rows[4]["address"]),
    "a copy": lambda rows: copy.deepcopy(rows[3])["address"].clear(),
    "a new row": lambda rows: rows.append({**rows[3], "id": -1}),
    "a removal": lambda rows: rows.pop(0),
    "the order": lambda rows: rows.reverse(),
}


def after(edit, rows):
    def tool(state):
        edit(state["rows"])

    backend = FunctionTool(WorldTool(python="m:f", writes=True), (), tool)
    effect = asyncio.run(backend.perform(Invocation("f", {}, Caller(), {"rows": rows}, "tenant", 0, 0, 1)))
    return sorted(changed({"rows": rows}, effect.changes)["rows"], key=lambda row: row["id"])


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_is_seen_and_reaches_no_later_call(edit):
    def later(rows):
        rows[4]["address"]["zip"] = "2"

    for each in (edit, later):
        each(wanted := json.loads(json.dumps(ROWS)))
        assert after(each, ROWS) == sorted(wanted, key=lambda row: row["id"])


def test_what_a_tool_did_before_it_raised_reaches_no_later_call():
    def failing(rows):
        heapq.heappush(rows[3]["tags"], 1)
        rows[5].clear()
        raise ValueError

    with pytest.raises(ValueError):
        after(failing, ROWS)
    assert after(lambda rows: None, ROWS) == ROWS


@pytest.mark.parametrize("where", [{"a": "1"}, {"a": "yes"}, {"a.b": "x"}, {"a": "x"}, {"a": {"not": "x"}}])
def test_the_quick_selection_agrees_with_the_pattern(where):
    rows = [{"a": value} for value in ("1", 1, 1.0, True, "yes", "x", "X", None, {"b": "x"})] + [{}, {"a.b": "x"}]
    assert matching(where, rows) == [row for row in rows if matches(where, row)] != []
