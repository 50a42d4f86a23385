"""What a tool makes up does not count in `same_state_as`, and nothing else goes uncounted with it."""

import pytest

from kit.project import ruled
from seatrial import BadInput

CODE = """
import time, uuid
from datetime import date, datetime, timedelta
from pydantic import BaseModel, Field

class User(BaseModel):
    seen_at: str | None = None
    reset_at: str = "2020-01-01T00:00:00"
    plan_id: str | None = None
    parcel_id: str | None = None
    cards: dict[str, dict] = {}
    notes: dict[str, str] = {}
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)

class Data(BaseModel):
    users: dict[str, User]
    posts: dict[str, dict]
    follows: dict[str, bool]

class Club:
    def __init__(self, data: Data):
        self.data, self.parcels = data, 0
    def get_user(self, user: str):
        return self.data.users[user]
    def see(self, user: str):
        self.data.users[user].seen_at = datetime.now().isoformat()
    def reset(self, user: str):
        self.data.users[user].reset_at = datetime.now().isoformat()
    def subscribe(self, user: str, plan: str):
        self.data.users[user].plan_id = {"gold": "price_1", "tin": "price_2", "none": None}[plan]
    def ship(self, user: str):
        if self.data.users[user].parcel_id:
            raise ValueError("shipped already")
        self.parcels += 1
        self.data.users[user].parcel_id = f"P{self.parcels}"
    def add_card(self, user: str, amount: int):
        key = uuid.uuid4().hex[:8]
        self.data.users[user].cards[key] = {"id": key, "amount": amount, "at": time.time()}
    def note(self, user: str, text: str):
        notes = self.data.users[user].notes
        notes[f"n{len(notes)}"] = text
    def post(self, text: str, publish: bool = True):
        self.data.posts[f"p{len(self.data.posts)}"] = {"text": text, "published": time.time() if publish else None}
    def lend(self, user: str, days: int):
        self.data.users[user].notes["due"] = str(date.today() + timedelta(days))
    def hold(self, user: str, hours: int):
        self.data.users[user].notes["due"] = (datetime.now().astimezone() + timedelta(hours=hours)).isoformat()
    def follow(self, user: str, other: str):
        self.data.follows[f"{user}:{other}"] = True
"""
WORLD = {
    "name": "club",
    "toolkit": {"python": "club:Club", "writes": ["se*", "reset", "s[uh]*", "add_card", "note", "post", "[fhl]*"]},
    "state": {"users": {"a": {}, "b": {}, "c": {}}, "posts": {}, "follows": {}},
    "tool_errors": ["ValueError"],
}


def call(name, user=None, **args):
    return {"call": name, "args": {"user": user, **args} if user else args}


def cards(*amounts):
    return [call("add_card", "a", amount=amount) for amount in amounts]


SAME = [
    ([call("see", "a"), call("reset", "a")], [call("reset", "a"), call("see", "a")]),
    ([call("ship", user) for user in "abc"], [call("ship", user) for user in "bca"]),
    (cards(1, 2), cards(2, 1)),
    ([call("note", "a", text=text) for text in "xy"], [call("note", "a", text=text) for text in "yx"]),
    ([call("post", text=text) for text in "xy"], [call("post", text=text) for text in "yx"]),
    ([], [call("get_user", "a"), call("subscribe", "a", plan="gold"), call("subscribe", "a", plan="none")]),
]
DIFFERENT = [
    ([call("see", "a")], [], "seen_at is null, not a new value"),
    ([call("see", "a"), call("reset", "a")], [call("see", "a")], "reset_at is 2020-01-01T00:00:00, not a new value"),
    ([call("subscribe", "a", plan="gold")], [call("subscribe", "a", plan="tin")], "is price_2, not price_1"),
    (cards(1), cards(9), "amount is 9, not 1"),
    (cards(1), [], "is missing"),
    (cards(1), cards(1, 2), "should not be there"),
    ([call("post", text="x")], [call("post", text="x", publish=False)], "published is null"),
    ([call("follow", "a", other="b")], [call("follow", "a", other="c")], "is a:c, not a:b"),
]


def played(project, reference, script):
    project.write("club.py", CODE)
    scenario = {"id": "s", "world": WORLD, "request": "Help.", "script": [*script, {"say": "Thank you."}]}
    [run] = project.run(scenario | {"expect": {"same_state_as": reference}}).runs()
    return run


@pytest.mark.parametrize(("reference", "script"), SAME)
def test_another_path_to_the_same_state_passes(project, reference, script):
    run = played(project, reference, script)
    assert ruled(run) == ("pass", set()), run.failures


@pytest.mark.parametrize(("reference", "script", "problem"), DIFFERENT)
def test_a_made_up_value_hides_no_missing_or_wrong_work(project, reference, script, problem):
    run = played(project, reference, script)
    assert run.verdict == "fail" and any(problem in finding.message for finding in run.failures), run.failures


def test_a_time_that_is_reckoned_from_now_gets_a_warning_and_the_present_does_not(project, caplog):
    played(project, [call("see", "a"), call("lend", "a", days=7)], [])
    assert "users.due gets a time to come" in caplog.text and "seen_at" not in caplog.text


def test_a_time_to_come_that_would_be_taken_as_made_up_is_refused(project):
    with pytest.raises(BadInput, match=r"users\.due gets a time to come"):
        played(project, [call("hold", "a", hours=2)], [call("hold", "a", hours=20)])
