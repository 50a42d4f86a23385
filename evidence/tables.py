"""The store's tables. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table, Text

metadata = MetaData()

documents = Table(
    "documents",
    metadata,
    Column("digest", String, primary_key=True),
    Column("encrypted", LargeBinary, nullable=False),
)

evaluations = Table(
    "evaluations",
    metadata,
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

runs = Table(
    "runs",
    metadata,
    Column("evaluation", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("scenario", String, nullable=False),
    Column("document", String, nullable=False),
    Column("trial", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),
    Column("verdict", String),
    Column("result", Text),
    Column("seal", String),
    Index("runs_by_scenario", "evaluation", "scenario", "number"),
)

events = Table(
    "events",
    metadata,
    Column("evaluation", String, primary_key=True),
    Column("run", Integer, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("body", Text, nullable=False),
    Column("exact", LargeBinary),
    Column("link", String, nullable=False),
)

register = Table(
    "register",
    metadata,
    Column("kind", String, primary_key=True),
    Column("subject", String, primary_key=True),
    Column("document", String, primary_key=True),
    Column("created", Double, nullable=False),
)

approvals = Table(
    "approvals",
    metadata,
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
