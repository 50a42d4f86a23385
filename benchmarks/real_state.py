"""What it costs to read a real database around a write, and to fold many changes into a state."""

import asyncio
import statistics
import tempfile
import time
import timeit
from pathlib import Path

from measure import report
from sqlalchemy import NullPool, create_engine

from kit.postgres import Postgres
from seatrial.activities.run.world.real_state import RealState
from seatrial.evidence.events import Change
from seatrial.evidence.state import changed
from seatrial.scenarios.formats.world import Source

FILL = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})
    INSERT INTO orders SELECT n, 'customer ' || n, 'paid', n * 3 FROM numbers
"""


async def _seconds(url, rows):
    """Returns the time of the first reading, and the median of a reading after one row has changed."""
    engine = create_engine(url, poolclass=NullPool)
    with engine.begin() as db:
        db.exec_driver_sql("DROP TABLE IF EXISTS orders")
        db.exec_driver_sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, status TEXT, total INTEGER)")
        db.exec_driver_sql(FILL.format(rows))
    real = RealState(Source(database=url, collections={"orders": "SELECT * FROM orders"}), Path(), "run", Path(), None)
    began = time.perf_counter()
    state = (await real.set_up()).state
    first, later = time.perf_counter() - began, []
    for order in range(1, rows, rows // 15):
        with engine.begin() as db:
            db.exec_driver_sql(f"UPDATE orders SET status = 'refunded' WHERE id = {order}")
        began = time.perf_counter()
        [change] = await real.changes_since(state)
        later.append(time.perf_counter() - began)
        state = changed(state, [change])
    return first, statistics.median(later)


def _folding(count):
    rows = [{"id": number, "status": "paid"} for number in range(count)]
    changes = [Change(collection="orders", before=row, after={**row, "status": "sent"}) for row in rows]
    return min(timeit.repeat(lambda: changed({"orders": rows}, changes), timer=time.process_time, number=1, repeat=3))


def around_writes():
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        for name, url in (("SQLite", f"sqlite:///{folder}/orders.db"), ("PostgreSQL", postgres.url)):
            _, small = asyncio.run(_seconds(url, 10_000))
            whole, large = asyncio.run(_seconds(url, 100_000))
            figures = f"{large * 1000:.0f} ms against {whole * 1000:,.0f} ms"
            report(f"{name}: one changed row of 100,000, against reading all", figures, large / whole, at_most=0.1)
            figures = f"{small * 1000:.0f} ms to {large * 1000:.0f} ms"
            report(f"{name}: one changed row, of 10,000 and of 100,000", figures, large / small, at_most=2)
    few, many = _folding(10_000), _folding(100_000)
    report("Folding in 10,000 to 100,000 changed rows", f"{few:.2f} s to {many:.2f} s", many / few, at_most=12)
