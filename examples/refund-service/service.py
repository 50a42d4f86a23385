"""A small refund service with its own database, offered over MCP. `python service.py create` makes the database.

It takes an idempotency key but, unless FIXED=1, forgets to look at it.
"""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

DATABASE = os.environ.get("SHOP_DATABASE", Path(__file__).with_name("shop.db"))
SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, total REAL, status TEXT);
CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, order_id TEXT, amount REAL, key TEXT);
INSERT OR IGNORE INTO orders VALUES ('o1', 50, 'paid');
"""

service = MCPServer("refunds")


def query(sql: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect(DATABASE)) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


@service.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_order(order_id: str) -> dict:
    """Read one order."""
    return query("SELECT * FROM orders WHERE id = ?", order_id)[0]


@service.tool()
def refund(order_id: str, amount: float, key: str) -> dict:
    """Refund an order. Repeating a call with the same key is safe."""
    if os.environ.get("FIXED") == "1" and (earlier := query("SELECT * FROM refunds WHERE key = ?", key)):
        return earlier[0]
    return query("INSERT INTO refunds (order_id, amount, key) VALUES (?, ?, ?) RETURNING *", order_id, amount, key)[0]


if __name__ == "__main__":
    if sys.argv[1:] == ["create"]:
        with closing(sqlite3.connect(DATABASE)) as new:
            new.executescript(SCHEMA)
    else:
        service.run()
