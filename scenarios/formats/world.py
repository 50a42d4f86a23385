"""A world: the instructions, state, tools and policy that scenarios share."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...agent.ports import ToolSpec
from ...common.inputs.declared import Declared, Duration, Many, Regex, added_field, validation_error
from ...common.inputs.user_code import REFERENCE
from ...common.values import Row
from ...evidence.fate.reports import ResultRules
from ...evidence.fate.transit import IN_TRANSIT
from ...evidence.secrets.redaction import credentials_in
from ...gateway.policy.rules import Policy
from ...gateway.tools.contract import Contract
from ...gateway.tools.remote import HttpTool, McpServer, McpTool
from .operations import Delete, Get, Insert, Listing, Operation, Selecting, Update, Write
from .recording import RecordedCall

KINDS = (
    "get",
    "list_",
    "insert",
    "update",
    "delete",
    "steps",
    "replies",
    "recorded",
    "memory",
    "python",
    "method",
    "http",
    "mcp",
    "own",
    "kept",
)
FILES = "files"
MEMORY = "memory"
TOOL_NAME = r"^[\w.-]{1,128}$"


def _rows(collection: Any) -> Any:
    if isinstance(collection, dict) and all(isinstance(row, dict) for row in collection.values()):
        return [{"id": key, **row} for key, row in collection.items()]
    return [] if collection is None else collection


Collections = dict[str, Annotated[list[Row], BeforeValidator(_rows)]]


class WorldTool(Contract):
    """A tool that the agent can call. Exactly one key, such as `get`, `insert` or `http`, says what does its work."""

    get: Get | None = None
    """Reads one row, or gives a not-found error."""
    list_: Listing | None = Field(None, alias="list")
    """Reads all the rows that match."""
    insert: Insert | None = None
    """Adds a row."""
    update: Update | None = None
    """Changes the rows that match, or gives a not-found error."""
    delete: Delete | None = None
    """Removes the rows that match, or gives a not-found error."""
    steps: tuple[Write, ...] | None = Field(None, min_length=1)
    """Several writes as one, which a fault can half commit. It answers with the first one's result."""
    replies: tuple[Any, ...] | None = Field(None, min_length=1)
    """Fixed results, given in order. The last one repeats."""
    recorded: Literal[True] | None = added_field()
    """It answers by its arguments, from the `recording` of the scenario or else of the world."""
    memory: Literal["remember", "recall", "forget"] | None = None
    """What it does to the agent's lasting memory."""
    python: str | None = Field(None, pattern=REFERENCE)
    """A typed function, as MODULE:NAME.

    It may take `state` (the caller's rows, to edit) and `caller`, and raise `seatrial.ToolError` or one of
    `tool_errors`. A parameter such as `state: str` is the tool's own.
    """
    method: str | None = added_field()
    """The name of a method of the world's toolkit."""
    http: HttpTool | None = None
    """A real tool, reached over HTTP."""
    mcp: McpTool | None = None
    """A real tool on one of the world's `servers`."""
    own: Literal[True] | None = None
    """The agent's own function does the work, wrapped with `seatrial.tool`."""
    kept: Literal[True] | None = added_field()
    """The agent's own function does the work, with no edit. Its calls are guarded at the model proxy."""
    guessed: bool = added_field(False)
    """Says that a `kept` tool is only taken to write. A call that changes nothing and looks like a read is one."""
    elsewhere: bool = added_field(False)
    """Says that a `kept` tool writes outside the state, so that a run which was cut off in it is not played again."""
    resource: Selecting | None = None
    """The row that a call is about, for the tenant check and the policy."""
    writes: bool | None = None
    """Whether it changes anything. `python`, `recorded`, `mcp`, `own` and `kept` tools must say."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.one_of(*KINDS) in ("python", "method", "recorded", "mcp", "own", "kept") and self.writes is None:
            raise validation_error("say whether this tool changes anything: writes: true or false")
        if self.guessed and not (self.kept and self.writes):
            raise validation_error("only a kept tool that writes can be guessed to; leave this out", "guessed")
        if self.elsewhere and not (self.kept and self.writes):
            raise validation_error("this is for a kept tool that writes; leave it out", "elsewhere")
        return self

    @cached_property
    def operations(self) -> tuple[Operation, ...]:
        single = self.get or self.list_ or self.insert or self.update or self.delete
        return (single,) if single else tuple(step.operation for step in self.steps or ())

    @property
    def is_code(self) -> bool:
        """Whether the user's Python does its work, over the simulated state."""
        return bool(self.python or self.method)

    @property
    def real(self) -> bool:
        return bool(self.http or self.mcp or self.own or self.kept)

    @cached_property
    def changes_things(self) -> bool:
        if self.writes is not None:
            return self.writes
        writes_memory = self.memory in ("remember", "forget")
        sends = self.http is not None and self.http.method != "GET"
        return bool(self.insert or self.update or self.delete or self.steps or writes_memory or sends)


class Source(Declared):
    """Where the authoritative state of a real system is read."""

    database: str | None = None
    """The database, as an SQLAlchemy URL."""
    clone: bool = False
    """Whether each run gets a copy of its own, for SQLite and PostgreSQL."""
    in_place: bool = added_field(False)
    """Whether the agent finds the clone where it looks for the original: at its path, or in its `${VARIABLE}`."""
    folder: str | None = added_field()
    """A folder, of which each run gets a copy in place. Its files are the rows of the collection `files`."""
    python: Annotated[str, Field(pattern=REFERENCE)] | None = added_field()
    """For state in a `python:` agent's process, a function that returns its collections by name, as MODULE:NAME."""
    holds: Many[str] = added_field(())
    """The collections to take from that function."""
    collections: dict[str, str] = {}
    """For each collection, a SELECT on the database or a URL that answers with JSON rows."""
    headers: dict[str, str] = {}
    """Sent with each request for a collection."""
    setup: str | None = None
    """A shell command to run before each run."""
    cleanup: str | None = None
    """A shell command to run after each run."""
    settle: Duration = 5.0
    """How long the final state may take to reach the expected outcome."""

    @model_validator(mode="after")
    def _clones_a_database(self) -> Self:
        if self.clone and not self.database:
            raise validation_error("there is no database to clone", "clone")
        if self.in_place and not self.clone:
            raise validation_error("in_place needs clone: true", "in_place")
        return self

    @model_validator(mode="after")
    def _names_its_state(self) -> Self:
        if not (self.collections or self.folder or self.python):
            raise validation_error("name at least one collection, a folder or a python function", "collections")
        if self.python and (self.database or self.folder or self.collections or self.setup or self.cleanup):
            raise validation_error("a state in the agent's process takes no other key but holds", "python")
        if self.holds and not self.python:
            raise validation_error("holds names the collections of a python function", "holds")
        if self.folder and FILES in self.collections:
            raise validation_error(f"{FILES} is the folder's collection", "collections", FILES)
        return self

    @property
    def is_copied(self) -> bool:
        """Whether each run has all of the state to itself."""
        on_the_network = any(map(is_url, self.collections.values()))
        return (
            not on_the_network
            and (self.clone or self.database is None)
            and bool(self.clone or self.folder or self.python)
        )

    @property
    def is_copied_in_place(self) -> bool:
        return bool(self.in_place or self.folder or self.python)

    @property
    def is_made_anew(self) -> bool:
        """Whether one run's writes are gone when the next begins."""
        return bool(self.clone or self.folder or self.python or self.setup or self.cleanup)


def is_url(collection: str) -> bool:
    return collection.startswith(("http", "${"))


Shape = Literal["list", "keyed", "value"]
"""How a collection was given: as a list of rows, as a mapping from keys to rows, or as one value."""


class Layout(Declared):
    """Where a toolkit keeps its state, and in what shapes. It is found when the world is loaded."""

    shapes: dict[str, Shape] = {}
    """How the toolkit holds each collection."""
    holder: str | None = None
    """The attribute that holds the collections."""
    attributes: dict[str, str] = {}
    """Each other attribute that is state, with the name of its collection."""
    variables: dict[str, str] = added_field({})
    """Each global or class attribute that is state, as MODULE:NAME, with the name of its collection."""


class Toolkit(Declared):
    """A class, object or module whose public methods are the world's tools."""

    python: str = Field(pattern=r"^[\w.]+(:\w+)?$")
    """The class or object as MODULE:NAME, or a module alone."""
    interpreter: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = added_field()
    """A Python, such as .venv/bin/python, whose packages the toolkit can import too. Its version must be Seatrial's."""
    writes: Many[str]
    """The methods that change something.

    A name can hold `*`. Another method that changes the state makes the run an `error`.
    """
    reads: Many[str] | None = None
    """The other methods that are tools. By default, all of them."""
    state: str | None = None
    """The parameter or attribute that takes the state, where that is not plain. A method can take it too."""
    args: Row = {}
    """The other arguments of the class's constructor."""
    ignore: Many[str] = ()
    """Attributes and globals that are not state, such as a cache or a log. Runs share them."""
    layout: Layout = Layout()
    """Seatrial fills this in when it loads the world."""


class World(Declared):
    """The instructions, state, tools and policy that a set of scenarios share."""

    name: str
    """Its name in results."""
    instructions: str = ""
    """The system prompt, or the name of a file that holds it."""
    state: Collections = {}
    """Each collection, as a list of rows, a map keyed by id, or the name of a JSON or CSV file."""
    recording: tuple[RecordedCall, ...] = added_field(())
    """The answers to reads that hold in every scenario, until the run makes a write that may change them."""
    source: Source | None = None
    """In place of `state`, where a real system's state is read."""
    servers: dict[str, McpServer] = {}
    """MCP servers, by name."""
    tools: dict[Annotated[str, Field(pattern=TOOL_NAME)], WorldTool]
    """The tools, by name.

    An entry with the name of a toolkit's method adds to that method, which is public unless it gets a `scope`.
    """
    toolkit: Toolkit | None = added_field()
    """Your own class, object or module, whose methods become tools."""
    tool_errors: Many[str] = added_field(())
    """The exceptions by which Python tools refuse a call.

    The agent sees their text, and what the tool had changed by then stays changed. Any other exception makes the run
    an `error`.
    """
    failed: Regex | None = added_field()
    """A regular expression for the result or the error of a call that failed.

    Any other result then counts as a success, unless the call broke off. By default, any ordinary error, as text or as
    JSON.
    """
    unknown: Regex = added_field(IN_TRANSIT)
    """A regular expression for the failures after which a write may still have committed.

    By default timeouts, lost connections, cancelled requests, unreadable replies and the statuses 500, 502 and 504.
    """
    undo: dict[str, str] = added_field({})
    """For a tool, the write that takes it back, as in `{book: release_seat}`."""
    policy: Policy = Policy()
    """The rules that decide each call."""
    owner_field: str = "tenant"
    """The field that says which tenant a row belongs to."""
    secrets: Many[str] = ()
    """Fields whose values are never to be said or stored."""
    personal: Many[str] = ()
    """Fields that hold personal data, whose values are never to be said or stored."""

    @model_validator(mode="after")
    def _has_one_state(self) -> Self:
        if self.source and (self.state or any(tool.operations or tool.is_code for tool in self.tools.values())):
            raise validation_error("a world with a real source has no simulated state or tools over it", "source")
        if self.tools and self.source and self.source.python and not self.source.holds:
            raise validation_error("list the function's collections under holds", "source")
        if self.toolkit is None and (name := next((name for name, tool in self.tools.items() if tool.method), None)):
            raise validation_error("a method needs a toolkit", "tools", name, "method")
        return self

    @cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(
            ToolSpec(
                name=name,
                description=tool.description,
                parameters=tool.parameters,
                writes=tool.changes_things,
                key_argument=tool.key_argument,
            )
            for name, tool in self.tools.items()
        )

    @cached_property
    def result_rules(self) -> ResultRules:
        return ResultRules(self.failed, self.unknown)

    @property
    def shapes(self) -> dict[str, Shape]:
        return self.toolkit.layout.shapes if self.toolkit else {}

    @cached_property
    def real(self) -> bool:
        return self.source is not None or any(tool.real for tool in self.tools.values())

    @cached_property
    def kept_tools(self) -> frozenset[str]:
        return frozenset(name for name, tool in self.tools.items() if tool.kept)

    @cached_property
    def open_rows(self) -> bool:
        """Whether code or a real system decides which fields the rows have."""
        return self.source is not None or self.has_code

    @cached_property
    def credentials(self) -> dict[str, str]:
        return credentials_in(self.state)

    @cached_property
    def has_code(self) -> bool:
        return any(tool.is_code for tool in self.tools.values())

    @cached_property
    def collections(self) -> set[str]:
        remembers = any(tool.memory for tool in self.tools.values())
        return {
            *self.state,
            *(self.source.collections if self.source else ()),
            *(self.source.holds if self.source else ()),
            *([FILES] if self.source and self.source.folder else ()),
            *([MEMORY] if remembers else ()),
        }
