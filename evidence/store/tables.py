"""The store's tables. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    false,
)

metadata = MetaData()

keys = Table(
    "keys",
    metadata,
    Column("name", String, primary_key=True),
    Column("wrapped", LargeBinary, nullable=False),
)

documents = Table(
    "documents",
    metadata,
    Column("digest", String, primary_key=True),
    Column("encrypted", LargeBinary, nullable=False),
    Column("created", Double, nullable=False),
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
    Column("holder", String),
    Column("reserving", Double, nullable=False, server_default="0"),
    Column("raised_caps", Text),
    Column("first_finished", Double),
    Column("retries", Integer, nullable=False, server_default="0"),
    Column("reserved_calls", BigInteger, nullable=False, server_default="0"),
    Column("reserved_tokens", BigInteger, nullable=False, server_default="0"),
    Column("reserved_cost", Double, nullable=False, server_default="0"),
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
    Column("holder", String),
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
    sqlite_with_rowid=False,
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

rollouts = Table(
    "rollouts",
    metadata,
    Column("id", String, primary_key=True),
    Column("plan", String, nullable=False),
    Column("route", String, nullable=False),
    Column("driving", String, unique=True),
    Column("created", Double, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("watched", Double, nullable=False),
    Column("standing", Text, nullable=False),
    Column("batches", BigInteger, nullable=False, server_default="0"),
    Column("finalized", Boolean, nullable=False, server_default=false()),
)

routes = Table(
    "routes",
    metadata,
    Column("name", String, primary_key=True),
    Column("traffic", String, nullable=False, unique=True),
    Column("revision", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("watched", Double, nullable=False),
    Column("batches", BigInteger, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("rollout", String, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("entry", Text, nullable=False),
    Column("announced", Boolean, nullable=False),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("rollout", String, nullable=False),
    Column("id", String, nullable=False),
    Column("arm", String, nullable=False),
    Column("version", String, nullable=False),
    Column("conversation", String, nullable=False),
    Column("started", Double, nullable=False),
    Column("received", Double, nullable=False),
    Column("success", Boolean),
    Column("violation", Boolean, nullable=False),
    Column("latency", Double),
    Column("cost", Double),
    Column("effects", Text),
    Column("settled_by", String),
    Column("run", String),
    Column("batch", BigInteger, nullable=False, server_default="0"),
    Column("tenant", String),
    Column("task", String),
    Column("signals", Text),
    Column("trace_signals", Text),
    Index("outcomes_by_id", "rollout", "id", "arm", "version", unique=True),
    Index("outcomes_by_batch", "rollout", "batch"),
    Index("outcomes_by_conversation", "rollout", "conversation", "started"),
    Index("outcomes_by_start", "rollout", "violation", "started"),
    # A judged trace's run takes its outcome's number, so the number of a deleted row must never come again.
    sqlite_autoincrement=True,
)

bans = Table(
    "bans",
    metadata,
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

spans = Table(
    "spans",
    metadata,
    Column("rollout", String, primary_key=True),
    Column("trace", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("root", Integer, nullable=False),
    Column("received", Double, nullable=False),
    Column("encrypted", LargeBinary, nullable=False),
    Column("parent", String),
)

failures = Table(
    "failures",
    metadata,
    Column("id", String, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("failure", Text, nullable=False),
)

occurrences = Table(
    "occurrences",
    metadata,
    Column("failure", String, primary_key=True),
    Column("place", String, primary_key=True),
    Column("version", String, nullable=False),
    Column("seen", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("project", String, nullable=False),
    Column("role", String, nullable=False),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
    Column("in_use_as", String, unique=True),
    Column("expires", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", String, primary_key=True),
    Column("token", String),
    Column("person", Text),
    Column("expires", Double, nullable=False),
)

health = Table(
    "health",
    metadata,
    Column("checked", Double, nullable=False),
)

actions = Table(
    "actions",
    metadata,
    Column("chain", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("body", Text, nullable=False),
    Column("link", String, nullable=False),
    Column("request", String),
    Index("actions_by_request", "request"),
)

action_chains = Table(
    "action_chains",
    metadata,
    Column("chain", String, primary_key=True),
    Column("length", Integer, nullable=False),
    Column("head", String, nullable=False),
)
