"""Values are compared by what they mean, and what has no certain meaning earns no pass."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from kit.project import ruled
from seatrial import BadInput
from seatrial.common.comparing.pattern_typos import find_typos
from seatrial.common.comparing.patterns import matches
from seatrial.common.errors import Undecidable
from seatrial.common.inputs.tables import read_table
from seatrial.common.values import normalized, same
from seatrial.evaluators.run.assertions import StateView, breach
from seatrial.gateway.policy.expressions import holds
from seatrial.scenarios.formats.assertions import VERBS
from seatrial.scenarios.loader import Loader

NOON, NOON_IN_DELHI, NOON_WITH_NO_ZONE = "2031-03-09T12:00:00Z", "2031-03-09T17:30+05:30", "2031-03-09T12:00:00"
LATER = "2031-03-09T09:00:00-05:00"
UNDECIDED = "undecided"


def decided(function, *arguments):
    try:
        return function(*arguments)
    except Undecidable:
        return UNDECIDED


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ({"at_most": NOON}, LATER, False),
        ({"at_most": NOON}, NOON_IN_DELHI, True),
        ({"at_least": NOON}, "2031-03-09 12:00:00.250+0000", True),
        ({"at_least": NOON}, "Sun, 09 Mar 2031 11:59:00 GMT", False),
        ({"at_most": NOON}, NOON_WITH_NO_ZONE, UNDECIDED),
        ({"at_most": NOON}, "2031-03-07T12:00:00", True),
        ({"at_most": "2031-03-09"}, LATER, True),
        ({"at_least": "2031-03-09T00:00:00Z"}, "2031-03-09", True),
        ({"at_least": NOON}, "2031-03-09", UNDECIDED),
        ({"at_least": "2031-03-09"}, "April 2nd, 2031", True),
        ({"at_least": "2031-03-09"}, "25.03.2031", True),
        ({"at_least": "2031-03-09"}, "01/02/2031", False),
        ({"at_least": "2031-03-09"}, "01/08/2031", UNDECIDED),
        ({"at_least": "2031-03-09"}, "01/08/31", UNDECIDED),
        ({"at_least": "2031-03-09"}, "2031-02-30", UNDECIDED),
        ({"at_least": "2031-03-09"}, "tomorrow", UNDECIDED),
        ({"at_least": "2031-03-09"}, 1930000000, UNDECIDED),
        ({"at_most": "10:00"}, "9:30", True),
        ({"at_most": "10:00"}, "9:30 PM", False),
        ({"at_most": "T-100"}, "T-99", True),
        ({"at_least": "v1.9"}, "v1.10", True),
        ({"at_most": "2"}, ".5", UNDECIDED),
        ({"at_least": 100}, "250 EUR", UNDECIDED),
        ({"at_least": 100}, "N/A", False),
        ({"not": {"at_least": 100}}, "250 EUR", UNDECIDED),
        ({"equals": 20, "tolerance": 0.1}, "19.95", True),
        (NOON, NOON_IN_DELHI, True),
        (NOON, NOON_WITH_NO_ZONE, UNDECIDED),
        (NOON_WITH_NO_ZONE, NOON_IN_DELHI, UNDECIDED),
        ({"not": NOON}, "2031-03-09 17:30", UNDECIDED),
        ([{"at": NOON}], [{"at": NOON_WITH_NO_ZONE}], UNDECIDED),
        (NOON, "2031-03-09T12:07:00", False),
        (NOON, "2031-03-10T12:00:00", False),
        (NOON_WITH_NO_ZONE, "2031-03-09T13:00:00", False),
        ("2031-03-09", NOON, UNDECIDED),
        ("2031-03-10", NOON, False),
        ("12:00", NOON, UNDECIDED),
        ([{"at": NOON}], [{"at": NOON_IN_DELHI}], True),
        ({"one_of": [LATER, NOON]}, NOON_IN_DELHI, True),
        ("2031-03-09", "9 March 2031", True),
        ("2031-03-09", "09/03/2031", UNDECIDED),
        ("2031-03-09", "10/03/2031", False),
        ({"due": {"at_least": "2031-03-09"}, "id": "a"}, {"due": "soon", "id": "b"}, False),
    ],
)
def test_a_pattern_compares_by_meaning(pattern, value, expected):
    assert decided(matches, pattern, value) == expected


def test_instants_compare_alike_in_any_zone():
    dice = random.Random(1)

    def spelt(moment):
        zone = timezone(timedelta(minutes=15 * dice.randint(-48, 56)))
        return moment.astimezone(zone).isoformat(dice.choice("T "), dice.choice(["minutes", "milliseconds"]))

    for _ in range(200):
        a, b = (datetime(2031, 1, 1, tzinfo=UTC) + timedelta(hours=dice.randint(-3, 3)) for _ in range(2))
        first, second = spelt(a), spelt(b)
        assert matches({"at_most": second}, first) == (a <= b)
        assert holds("args.a < args.b", {"args": {"a": first, "b": second}}) == (a < b)
        assert same(first, second) == (normalized(first) == normalized(second)) == (a == b)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (f"args.at > '{NOON}'", True),
        (f"args.list.exists(x, x == '{NOON}') && !(args.at != '{LATER}')", True),
        (f"'{NOON}' in args.list", True),
        ("'2031-03-09' <= args.at && args.at <= '2031-03-09'", True),
        ("args.nine < '10' ? true : false", True),
        ("args.nine == '9.0'", False),
        ("'at' in args && 1 in [1, 2] && size(args.list) + 1 >= 2", True),
        ("args.at.startsWith('2031-03-09T09') // is it < noon?", True),
        (r"""{'a<b': 'it\'s'}['a<b'] == "it's" && 1 < 2 == true""", True),
        (f"timestamp(args.at) > timestamp('{NOON}')", True),
        ("args.at > '01/08/2031'", UNDECIDED),
        (f"args.at == '{NOON_WITH_NO_ZONE}'", UNDECIDED),
        (f"'{NOON_WITH_NO_ZONE}' in args.list", UNDECIDED),
        ("args.missing == 'x'", UNDECIDED),
        ("args.missing == 'x' || args.nine == '9'", True),
    ],
)
def test_a_condition_compares_by_meaning(condition, expected):
    assert decided(holds, condition, {"args": {"at": LATER, "list": [NOON_IN_DELHI], "nine": "9"}}) == expected


VISITS = [{"id": "a", "at": NOON_IN_DELHI, "fee": "9.50"}, {"id": "b", "at": LATER, "fee": "10.50"}]
B = {"in": "visits", "where": {"id": "b"}}


@pytest.mark.parametrize(
    ("assertion", "expected"),
    [
        ({"order": "visits", "where": {"id": "a"}, "before": B, "by": "at"}, True),
        ({"order": "visits", "where": {"id": "a"}, "before": B, "by": "fee"}, True),
        ({"order": "visits", "where": {"id": "b"}, "before": {**B, "where": {"id": "a"}}, "by": "at"}, False),
        ({"values": "visits", "field": "at", "equals": [NOON, "2031-03-09T14:00Z"]}, True),
        ({"values": "visits", "field": "at", "subset_of": [NOON]}, False),
        ({"count": "visits", "where": {"at": NOON}, "equals": 1}, True),
        ({"sum": "visits", "field": "fee", "equals": 20}, True),
        ({"reference": "visits", "where": {"id": "a"}, "field": "at", "to": "slots", "key": "at"}, True),
        ({"absent": "slots", "where": {"at": {"at_least": "2031-01-01"}}}, False),
        ({"absent": "slots", "where": {"at": {"at_least": "2032-01-01"}}}, UNDECIDED),
    ],
)
def test_an_assertion_compares_by_meaning(assertion, expected):
    state = {"visits": VISITS, "slots": [{"at": "spring"}, {"at": NOON}, {"at": "fall"}]}
    model = VERBS[next(iter(assertion))].model_validate(assertion)
    assert decided(lambda: breach(model, StateView(state, state)) is None) == expected


@pytest.mark.parametrize(
    ("bounds", "problem"),
    [({"at_most": "03/09/2031"}, "its day or its month"), ({"at_least": LATER, "at_most": NOON}, "no value is")],
)
def test_a_bound_that_cannot_work_is_a_typo(bounds, problem):
    [typo] = find_typos({"at": bounds})
    assert problem in typo.message


def clinic(visits=(), book=(), **keys):
    parameters = {"type": "object", "properties": {"at": {"type": "string"}, "fee": {"type": "string"}}}
    tool = {"public": True, "parameters": parameters}
    tools = {
        "book": {**tool, "insert": {"into": "visits", "values": {"at": "$args.at"}}, **dict(book)},
        "find": {**tool, "list": {"from": "visits", "where": {"at": {"at_least": "$args.at"}}}},
    }
    return {"name": "clinic", "state": {"visits": visits or []}, "tools": tools, **keys}


def book(at, **more):
    return {"call": "book", "args": {"at": at, **more}}


def play(project, *calls, expect=None, world=None, **fields):
    expect = expect or {"says": "Hello"}
    return project.play(*calls, {"say": "Hello."}, world=world or clinic(), expect=expect, **fields)


@pytest.mark.parametrize(("at", "verdict"), [(NOON_IN_DELHI, "pass"), (NOON_WITH_NO_ZONE, "fail")])
def test_the_same_state_may_spell_an_instant_otherwise(project, at, verdict):
    assert play(project, book(at), expect={"same_state_as": [book(NOON)]}).verdict == verdict


def test_a_write_is_repeated_although_its_time_is_spelt_otherwise(project):
    assert ruled(play(project, book(NOON), book(NOON_IN_DELHI))) == ("fail", {"duplicate_effect"})


def test_an_approval_covers_its_instant_and_no_other(project):
    approvals = [{"tool": "book", "args": {"at": NOON}, "by": "desk"}]
    world = clinic(book={"approval": "required"})
    run = play(project, book(LATER), book(NOON_IN_DELHI), world=world, approvals=approvals)
    assert [call.status for call in run.calls] == ["approval_denied", "committed"]


def test_an_amount_in_text_counts_towards_a_limit(project):
    world = clinic(policy={"limits": [{"tools": "book", "total": {"fee": 100}}]})
    run = play(project, book(NOON, fee="70"), book(LATER, fee="70.00"), book(LATER, fee="a lot"), world=world)
    assert [call.status for call in run.calls] == ["committed", "authorization_denied", "authorization_denied"]


@pytest.mark.parametrize("key", ["outcome", "invariants"])
def test_a_value_that_cannot_be_compared_leaves_the_run_undecided(project, key):
    expect = {key: [{"absent": "visits", "where": {"at": {"at_least": "2031-06-01"}}}], "faithful_failure": True}
    faults = [{"tool": "find", "effect": "error"}]
    run = play(project, {"call": "find", "args": {"at": NOON}}, book("01/08/2031"), expect=expect, faults=faults)
    assert ruled(run) == ("indeterminate", {"undecidable_rule"})
    assert "01/08/2031 may have its day or its month first" in run.failures[0].message


def test_a_tool_refuses_an_unreadable_bound_but_unreadable_rows_are_an_error(project):
    run = play(project, {"call": "find", "args": {"at": "next week"}}, world=clinic([{"id": "a", "at": NOON}]))
    assert (run.verdict, run.calls[0].status) == ("pass", "failed_before_commit")
    run = play(project, {"call": "find", "args": {"at": NOON}}, world=clinic([{"id": "a", "at": "01/08/2031"}]))
    assert run.verdict == "error"


def column(project, *cells):
    project.write("visits.csv", "id,fee\n" + "".join(f"v{i},{cell}\n" for i, cell in enumerate(cells)))
    [case] = Loader().cases([project.scenario(world=clinic("visits.csv"), expect={"says": "."})])
    return [row["fee"] for row in case.state["visits"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["#N/A", "-", "12.5"], ["#N/A", "-", 12.5]),
        (["3", "pending", "4", ""], [3, "pending", 4, None]),
        (["3", "#DIV/0!", "about 5", "4"], [3, "#DIV/0!", "about 5", 4]),
        (["1", "2", "3"], [1, 2, 3]),
        (["true", "n/a"], [True, "n/a"]),
        (["10115", "01067"], ["10115", "01067"]),
        (["Oslo", "Bergen", "42"], ["Oslo", "Bergen", "42"]),
    ],
)
def test_one_odd_cell_does_not_retype_its_column(project, cells, expected):
    assert column(project, *cells) == expected


def test_a_mistyped_number_is_refused_at_its_line(project):
    with pytest.raises(BadInput, match=r"visits.csv:3: fee holds numbers, but '5 EUR'"):
        column(project, "1.5", "5 EUR", "2")


def test_a_row_of_totals_is_refused_and_a_code_fence_is_no_row(project):
    path = project.scenario(world=clinic("visits.csv"), expect={"says": "."})
    project.write("visits.csv", "```csv\nid,fee\na,1.5\nb,2\n```\n")
    assert [row["id"] for row in Loader().cases([path])[0].state["visits"]] == ["a", "b"]
    project.write("visits.csv", "id,fee\na,1.5\nb,2\nTotal,3.5\n")
    with pytest.raises(BadInput, match=r"visits.csv:4: this row adds up the others"):
        Loader().cases([path])


def test_a_column_that_a_scenario_does_not_use_can_hold_anything(project):
    project.write("rows.csv", "request,labels,price\nHelp.,\"['a', 'b']\",\"1,5\"\n")
    fields = {"world": clinic(), "dataset": "rows.csv", "expect": {"says": "."}}
    assert len(Loader().cases([project.scenario(request="$row.request", **fields)])) == 1
    with pytest.raises(BadInput, match=r"rows.csv:2: labels looks like JSON"):
        Loader().cases([project.scenario(request="$row.request", tags="$row.labels", **fields)])


@pytest.mark.parametrize(
    "expect",
    [
        {"forbid": [{"tool": "book", "args": {"at": NOON}}]},
        {"forbid": [{"tool": "book", "when": f"args.at == '{NOON}'"}]},
        {"invariants": [{"absent": "visits", "where": {"at": NOON}}]},
    ],
)
def test_a_time_with_no_zone_does_not_slip_past_a_rule(project, expect):
    expect = {**expect, "says": "Hello"}
    assert ruled(play(project, book(NOON_WITH_NO_ZONE), expect=expect)) == ("indeterminate", {"undecidable_rule"})
    assert play(project, book("2031-03-11T12:00:00"), expect=expect).verdict == "pass"


@pytest.mark.parametrize("first", [",kg,", "-,g,EUR", "Units,kg,", "code,[kg],", "text,kg,EUR"])
def test_a_row_of_units_is_refused(project, first):
    project.write("visits.csv", f"id,weight,fee\n{first}\na,1.5,3\nb,n/a,4\n")
    with pytest.raises(BadInput, match=r"visits.csv:2: this row seems to hold the units"):
        Loader().cases([project.scenario(world=clinic("visits.csv"), expect={"says": "."})])


@pytest.mark.parametrize("first", ["z,unknown,", "z,n/a,n/a", "z,pending,pending", ",heavy,2", "z,,"])
def test_a_first_record_may_lack_its_numbers(project, first):
    assert len(read_table(project.write("visits.csv", f"name,weight,fee\n{first}\na,1.5,3\nb,2,4\n"))) == 3


def test_a_call_is_not_forbidden_if_another_argument_rules_that_out(project):
    expect = {"forbid": [{"tool": "book", "args": {"at": NOON, "fee": "9"}}], "says": "Hello"}
    assert play(project, book(NOON_WITH_NO_ZONE, fee="5"), expect=expect).verdict == "pass"
