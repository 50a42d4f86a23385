"""Only the rows that changed are fetched, and the result is always that of a whole reading."""

import random

import pytest
from sqlalchemy import NullPool, create_engine

from seatrial.common.digests import canonical
from seatrial.evidence.events import Change
from seatrial.evidence.real_rows.tracking import PlainSelect
from seatrial.evidence.real_rows.watcher import RowWatcher
from seatrial.evidence.state import changed
from seatrial.evidence.world_database import WorldDatabase

QUERIES = {
    "all": "SELECT * FROM items",
    "some": "select note, amount from items where amount > 2 or note like 'x%' order by 2;",
    "view": "SELECT * FROM large",
    "sums": "SELECT amount, count(*) AS items FROM items GROUP BY amount",
}
WRITES = [
    "UPDATE items SET amount = {small} WHERE id = {id}",
    "UPDATE items SET note = '{text}' WHERE id = {id}",
    "UPDATE items SET note = replace(note, 'y', 'z') WHERE id > {id}",
    "UPDATE items SET id = -{fresh} WHERE id = {id}",
    "INSERT INTO items (id, note, amount) VALUES ({fresh}, '{text}', {small})",
    "DELETE FROM items WHERE id = {id}",
    "DELETE FROM items WHERE id BETWEEN {id} AND {id} + 40",
    "INSERT INTO other VALUES ({id})",
]


@pytest.fixture(params=["delete", "wal", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request, tmp_path):
    postgres = request.param == "postgres"
    url = request.getfixturevalue("postgres") if postgres else f"sqlite:///{tmp_path}/items.db"
    with create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as db:
        if not postgres:
            db.exec_driver_sql(f"PRAGMA journal_mode = {request.param}")
            db.exec_driver_sql("PRAGMA synchronous = OFF")
        db.exec_driver_sql(
            f"CREATE TABLE items (id {'BIGINT' if postgres else 'INTEGER'} PRIMARY KEY, note TEXT, amount INT)"
        )
        db.exec_driver_sql("CREATE TABLE other (id INTEGER)")
        db.exec_driver_sql("CREATE VIEW large AS SELECT id FROM items WHERE amount > 7")
        db.exec_driver_sql("INSERT INTO items VALUES " + ", ".join(f"({n}, '{'n' * 60}', {n % 9})" for n in range(900)))
        yield db.exec_driver_sql, WorldDatabase.at(url, tmp_path)


def unordered(state):
    return {name: sorted(map(canonical, rows)) for name, rows in state.items()}


@pytest.mark.slow
def test_the_changes_add_up_to_a_whole_reading_whatever_is_written(database):
    execute, world = database
    watcher, draw = RowWatcher(world), random.Random(1)
    state = {name: reading.rows for name, reading in watcher.read(QUERIES).items()}
    writes = [*draw.choices(WRITES, k=40), "ALTER TABLE items ADD COLUMN flag INT DEFAULT 1", "VACUUM", *WRITES[:2]]
    for step, write in enumerate([*writes, "DELETE FROM items"], 1):
        text = "x" + "y" * draw.choice([1, 59, 9000])
        execute(write.format(id=draw.randrange(900), small=draw.randrange(9), fresh=step * 2**56, text=text))
        state = changed(state, [c for name, each in watcher.read(QUERIES).items() for c in each.changes(name)])
        whole = {name: reading.rows for name, reading in RowWatcher(world).read(QUERIES).items()}
        assert unordered(state) == unordered(whole), write


def test_an_edit_at_the_end_of_a_long_value_is_seen(database):
    execute, world = database
    execute(f"UPDATE items SET note = '{'a' * 20000}b' WHERE id = 5")
    watcher = RowWatcher(world)
    watcher.read(QUERIES)
    execute("UPDATE items SET note = replace(note, 'b', 'c') WHERE id = 5")
    [change] = watcher.read(QUERIES)["all"].changes("all")
    assert change.after["note"].endswith("ac")


def test_one_write_fetches_few_rows(database):
    execute, world = database
    watcher = RowWatcher(world)
    watcher.read(QUERIES)
    execute("UPDATE items SET amount = 77 WHERE id = 5")
    reading = watcher.read(QUERIES)["all"]
    assert len(reading.new) < 100
    assert [(change.before["amount"], change.after["amount"]) for change in reading.changes("all")] == [(5, 77)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT DISTINCT note FROM items",
        "SELECT * FROM items ORDER BY id LIMIT 5",
        "SELECT * FROM items WHERE amount > 1 LIMIT 5",
        "SELECT * FROM items WHERE due < CURRENT_TIMESTAMP",
        "SELECT * FROM items WHERE id IN other",
        "SELECT * FROM items, other",
        "SELECT id FROM items WHERE id > 1 UNION SELECT id FROM other",
    ],
)
def test_a_row_that_depends_on_others_or_on_the_clock_is_not_followed(sql):
    assert PlainSelect.parse(sql) is None


@pytest.mark.parametrize("key", ["id", "order_id", "name"])
def test_many_changes_fold_as_they_do_one_by_one(key):
    draw = random.Random(2)
    start = state = {"rows": [{key: n, "value": 0} for n in range(60)]}
    changes = []
    for step in range(100, 220):
        row = draw.choice(state["rows"])
        before, after = draw.choice([(row, None), (row, {**row, "value": step}), (None, {key: step, "value": 0})])
        changes.append(Change(collection="rows", before=before, after=after))
        state = changed(state, changes[-1:])
    assert changed(start, changes) == state
