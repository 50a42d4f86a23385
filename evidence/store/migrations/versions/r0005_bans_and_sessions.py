"""Adds routes, bans, sessions, tokens' expiry, a row for the health check, and outcomes' groups and signals.

Evaluations get a count of their retries, and what they have reserved.
It also drops the leases on runs, and keeps SQLite from reusing outcomes' numbers.
"""

import json
from collections.abc import Iterator
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Row, String, Text, text

revision = "0005"
down_revision = "0004"

FIRST_VIOLATIONS = """
    SELECT version, id, run, received FROM outcomes WHERE number IN (
        SELECT MIN(number) FROM outcomes WHERE rollout = :rollout AND arm = 'candidate' AND violation
        GROUP BY version, received >= :began
    )
"""
HIGHEST_NUMBER = """
    SELECT 'outcomes', COALESCE(MAX(number), 0) FROM (
        SELECT number FROM outcomes UNION ALL SELECT number FROM runs WHERE evaluation LIKE '%.traces.%'
    )
"""


def upgrade() -> None:
    bans = op.create_table(
        "bans",
        Column("version", String, primary_key=True),
        Column("rollout", String, primary_key=True),
        Column("start", Double, primary_key=True),
        Column("outcome", String, primary_key=True),
        Column("run", String),
        Column("plan", String, nullable=False),
        Column("reason", Text, nullable=False),
        Column("created", Double, nullable=False),
        Column("lifted", Double),
        Column("conversation", String),
    )
    rollouts = op.get_bind().execute(text("SELECT id, plan, standing FROM rollouts")).all()
    op.bulk_insert(bans, [ban for rollout in rollouts for ban in _bans_of(rollout)])

    op.create_table(
        "routes",
        Column("name", String, primary_key=True),
        Column("traffic", String, nullable=False, unique=True),
        Column("revision", Integer, nullable=False),
        Column("state", Text, nullable=False),
        Column("watched", Double, nullable=False),
        Column("batches", BigInteger, nullable=False),
    )
    op.create_table(
        "sessions",
        Column("digest", String, primary_key=True),
        Column("token", String),
        Column("person", Text),
        Column("expires", Double, nullable=False),
    )
    op.add_column("tokens", Column("expires", Double))
    for counter in (
        Column("retries", Integer, nullable=False, server_default="0"),
        Column("reserved_calls", BigInteger, nullable=False, server_default="0"),
        Column("reserved_tokens", BigInteger, nullable=False, server_default="0"),
        Column("reserved_cost", Double, nullable=False, server_default="0"),
    ):
        op.add_column("evaluations", counter)
    op.drop_column("runs", "attended")
    op.execute("UPDATE runs SET holder = NULL WHERE holder IS NOT NULL")
    health = op.create_table("health", Column("checked", Double, nullable=False))
    op.bulk_insert(health, [{"checked": 0.0}])

    for name, kind in (("tenant", String), ("task", String), ("signals", Text), ("trace_signals", Text)):
        op.add_column("outcomes", Column(name, kind))
    if op.get_bind().dialect.name == "sqlite":
        with op.batch_alter_table("outcomes", recreate="always", table_kwargs={"sqlite_autoincrement": True}):
            pass
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'outcomes'")
        op.execute(f"INSERT INTO sqlite_sequence (name, seq) {HIGHEST_NUMBER}")


def _bans_of(rollout: Row[Any]) -> Iterator[dict[str, Any]]:
    """Yields a ban for each candidate of this rollout that had a violation, or that it rolled back for cause."""
    state = json.loads(rollout.standing)
    began = state["began"]
    shared = {"rollout": rollout.id, "plan": rollout.plan}
    for violation in op.get_bind().execute(text(FIRST_VIOLATIONS), {"rollout": rollout.id, "began": began}):
        yield shared | {
            "version": violation.version,
            "start": began if violation.received >= began else 0.0,
            "outcome": violation.id,
            "run": violation.run,
            "reason": f"safety violation in {violation.run or violation.id}",
            "created": violation.received,
        }
    if state.get("faulted") or state.get("late_violation"):
        yield shared | {
            "version": _candidate_of(rollout.id),
            "start": began,
            "outcome": "",
            "run": None,
            "reason": state["reason"] if state.get("faulted") else state["alert"],
            "created": state["ended"],
        }


def _candidate_of(rollout: str) -> str:
    """The plan is encrypted, but the log's entry for a start reads "CANDIDATE against CONTROL"."""
    log = text("SELECT entry FROM decisions WHERE rollout = :rollout ORDER BY revision")
    entries = [json.loads(entry) for entry in op.get_bind().scalars(log, {"rollout": rollout})]
    starts = [entry for entry in entries if entry["what"] in ("started", "replaced")]
    return str(starts[-1]["reason"].rpartition(" against ")[0])
