import json

import jsonschema
import pytest
import yaml

from kit.project import DONE, REFUND, ROOT, SHOP, shop_world
from seatrial import BadInput
from seatrial.api import formats
from seatrial.api.release.profiles import load_profile
from seatrial.common.inputs.validation import load
from seatrial.scenarios.formats.rules import Rules
from seatrial.scenarios.loader import BUNDLED, Loader

SCENARIO = (SHOP / "reply-lost-same-key.yaml").read_text()
AS_SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: f"\n\n---\n{text}\n\n---\n".encode(),
}


@pytest.fixture
def shop(project):
    project.write("world.yaml", (SHOP / "world.yaml").read_text())
    return lambda text: Loader().cases([project.write("case.yaml", text).name])


@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_users_save_it_reads_as_the_clean_one(project, shop, saved):
    assert shop(saved(SCENARIO))[0].scenario == shop(SCENARIO)[0].scenario
    for path, read in [
        (SHOP / "world.yaml", lambda path: Loader().world(path)),
        (BUNDLED / "rules/airline.yaml", lambda path: load(Rules, path)),
        (ROOT / "examples/profiles/release.yaml", load_profile),
    ]:
        assert read(project.write(f"saved/{path.name}", saved(path.read_text()))) == read(path)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("faults:", "falts:", "case.yaml:6: unknown key 'falts'; did you mean 'faults'"),
        ("tool: refund, call", "tool: refnd, call", "case.yaml:7: unknown tool 'refnd'; did you mean 'refund'"),
        ("count: refunds", "count: refund", "case.yaml:15: unknown collection 'refund'; did you mean 'refunds'"),
        ("count: refunds", "cuont: refunds", "case.yaml:15: unknown assertion 'cuont'; did you mean 'count'"),
        ("after_commit", "after-commit", "case.yaml:7: unknown phase 'after-commit'; did you mean 'after_commit'"),
        ("forbid: [cancel_order]", "any_outcome: [[]]", "case.yaml:18: "),
        ("(was|has been)", "(was", "case.yaml:20: says: .* is no regular expression"),
        ("  forbid", "\tforbid", "case.yaml:18: not valid YAML: indent with spaces"),
        ("  forbid", "\xa0\xa0forbid: a\n  forbid", "case.yaml:\\d+: not valid YAML: a no-break space"),
        ("faults:", "```yaml\nfaults:", "case.yaml:6: not valid YAML: remove the Markdown fence"),
        ("world.yaml", "nowhere.yaml", "case.yaml:3: there is no world file"),
        ("expect:", "script: []\nexpect:", "case.yaml:13: 'script' is given twice"),
        ("request: Please refund order o1.", "request: " + "[" * 5000, "case.yaml:4: .*nest"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_the_nearest_name(shop, right, wrong, message):
    with pytest.raises(BadInput, match=message):
        shop(SCENARIO.replace(right, wrong))


@pytest.mark.parametrize("word", ["no", "on", "007", "1:30", "2026-01-02", "1.10", "true"])
def test_what_looks_like_something_else_stays_text_where_text_is_expected(shop, word):
    [case] = shop(SCENARIO.replace("reply-lost-same-key", word).replace("Please refund order o1.", word))
    assert (case.scenario.id, case.scenario.request[0].say) == (word, word)


def test_check_warns_of_a_cut_request_and_of_a_scenario_that_doing_nothing_passes(project, shop):
    shop(SCENARIO.replace("order o1.", "order #1."))
    project.scenario("idle", expect={"outcome": [{"unchanged": "orders"}]})
    cut, idle = formats.check(["."]).warnings
    assert "case.yaml:4: ' #' starts a comment" in cut
    assert "does nothing passes idle" in idle
    with pytest.raises(BadInput, match="nothing to judge by"):
        formats.check([str(project.scenario("empty", expect={}))])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("orders.csv", "id,tenant,total\no1,acme,50\n"),
        ("orders.csv", "\ufeffOrders for May\r\n\r\nID;tenant;total\r\n;;\r\no1; acme;50\r\n"),
        ("orders.json", '{"o1": {"tenant": "acme", "total": 50}}'),
    ],
)
def test_state_comes_from_a_file(project, name, content):
    project.write(name, content)
    [case] = Loader().cases([project.scenario(world=shop_world(state={"orders": name, "refunds": []}))])
    assert case.state["orders"] == [{"id": "o1", "tenant": "acme", "total": 50}]


def test_other_files_in_a_folder_are_not_taken_for_scenarios(project):
    project.scenario(script=[REFUND, DONE])
    project.write("deep/defaults.yaml", {"world": "../world.yaml", "expect": {"forbid": ["refund"]}})
    project.write(
        "deep/heir.json", json.dumps({"id": "heir", "extends": "defaults.yaml", "request": "Hi", "script": [DONE]})
    )
    project.write("rules.yaml", {"expect": {"forbid": ["refund"]}})
    project.write("gate.yaml", {"gates": [{"metric": "success_rate", "at_least": 0.9}]})
    project.write("report.json", "")
    assert [run.scenario for run in project.run(".").runs()] == ["case", "heir"]
    assert formats.check(["."]).counts == {"scenario": 2, "world": 1, "rules": 1, "profile": 1}


@pytest.mark.parametrize(
    ("kind", "pattern"), [("scenario", "*/[rs]el*.yaml"), ("world", "*/world.yaml"), ("rules", "rules/*.yaml")]
)
def test_the_schema_for_editors_accepts_the_bundled_files_and_refuses_a_misspelt_key(kind, pattern):
    editor = jsonschema.Draft202012Validator(formats.schema(kind))
    documents = [document for path in BUNDLED.glob(pattern) for document in yaml.safe_load_all(path.read_text())]
    for document in (document for document in documents if "extends" not in document):
        editor.validate(document)
    assert not editor.is_valid({**documents[0], "nmae": "x"})
