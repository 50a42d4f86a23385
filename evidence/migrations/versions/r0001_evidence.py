"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "documents",
        Column("digest", String, primary_key=True),
        Column("encrypted", LargeBinary, nullable=False),
    )
    op.create_table(
        "evaluations",
        Column("id", String, primary_key=True),
        Column("plan", String, nullable=False),
        Column("queue", String, nullable=False),
        Column("created", Double, nullable=False),
        Column("state", String, nullable=False),
        Column("reason", Text),
        Column("finished", Double),
        Column("model_calls", BigInteger, nullable=False),
        Column("tokens", BigInteger, nullable=False),
        Column("cost", Double, nullable=False),
        Column("seconds", Double, nullable=False),
        Column("ticked", Double, nullable=False),
        Column("not_before", Double, nullable=False),
        Column("attended", Double, nullable=False),
        Column("seal", String),
    )
    op.create_table(
        "runs",
        Column("evaluation", String, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("scenario", String, nullable=False),
        Column("document", String, nullable=False),
        Column("trial", Integer, nullable=False),
        Column("epoch", Integer, nullable=False),
        Column("verdict", String),
        Column("result", Text),
        Column("seal", String),
    )
    op.create_table(
        "events",
        Column("evaluation", String, primary_key=True),
        Column("run", Integer, primary_key=True),
        Column("seq", Integer, primary_key=True),
        Column("body", Text, nullable=False),
        Column("exact", LargeBinary),
        Column("link", String, nullable=False),
    )
    op.create_table(
        "register",
        Column("kind", String, primary_key=True),
        Column("subject", String, primary_key=True),
        Column("document", String, primary_key=True),
        Column("created", Double, nullable=False),
    )
    op.create_table(
        "approvals",
        Column("id", String, primary_key=True),
        Column("evaluation", String, nullable=False),
        Column("run", Integer, nullable=False),
        Column("call", Text, nullable=False),
        Column("asked", Double, nullable=False),
        Column("expires", Double, nullable=False),
        Column("decision", String),
        Column("by", String),
        Column("reason", Text),
    )
    op.create_index("runs_by_scenario", "runs", ["evaluation", "scenario", "number"])
