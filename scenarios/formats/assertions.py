"""These models are the assertions about state that users write. The evaluators in `evaluators/run` decide them."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from ...common.inputs.declared import Declared, Many, Pattern, unknown_name, validation_error
from ...common.values import Row


class StateAssertion(Declared):
    """An assertion about the rows that `where` selects. The key that names the collection gives its kind."""

    verbs: ClassVar[tuple[str, ...]]
    where: Pattern = {}
    """Selects the rows, by a value or a comparison for each field. By default, all of them."""

    @property
    def verb(self) -> str:
        return next(verb for verb in self.verbs if getattr(self, verb) is not None)

    @property
    def collection(self) -> str:
        return str(getattr(self, self.verb))

    @property
    def patterns(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        """Yields each key that names fields, with those fields as a pattern and the collection that they are in."""
        yield "where", self.where, self.collection
        if isinstance(self, Match):
            yield "fields", self.fields, self.collection
        if isinstance(self, Aggregate | Values | Reference | Transition):
            yield "field", {self.field: self.to if isinstance(self, Transition) else None}, self.collection
        if isinstance(self, Reference):
            yield "key", {self.key: None}, self.to
        if isinstance(self, Order):
            yield "before", self.before.where, self.before.in_


class Bounded(StateAssertion):
    """An assertion that compares a number with `equals`, `at_least` or `at_most`."""

    equals: float | None = None
    """The exact figure."""
    at_least: float | None = None
    """The lowest figure that holds."""
    at_most: float | None = None
    """The highest figure that holds."""
    tolerance: float = Field(0, ge=0)
    """How far the figure may be from `equals`."""

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        self.one_of(*self.verbs)
        if self.equals is None and self.at_least is None and self.at_most is None:
            raise validation_error("give equals, at_least or at_most")
        return self


class Count(Bounded):
    """The number of selected rows is within the bounds."""

    verbs = ("count",)
    count: str
    """The collection whose rows are counted."""


class Aggregate(Bounded):
    """The sum, minimum, maximum or mean of a field over the selected rows is within the bounds."""

    verbs = ("sum", "min", "max", "mean")
    sum: str | None = None
    """The collection over which `field` is added up."""
    min: str | None = None
    """The collection in which the smallest `field` is taken."""
    max: str | None = None
    """The collection in which the largest `field` is taken."""
    mean: str | None = None
    """The collection over which `field` is averaged."""
    field: str
    """The field that holds the numbers."""


class Present(StateAssertion):
    """At least one row matches `where`."""

    verbs = ("present",)
    present: str
    """The collection that must have such a row."""


class Absent(StateAssertion):
    """No row matches `where`."""

    verbs = ("absent",)
    absent: str
    """The collection that must have no such row."""


class Match(StateAssertion):
    """Every selected row has these fields, and there is at least one."""

    verbs = ("match",)
    match: str
    """The collection."""
    fields: Pattern = Field(min_length=1)
    """A value or a comparison for each field."""


class Values(StateAssertion):
    """The set of a field's values equals, is a subset of, or includes the given list."""

    verbs = ("values",)
    values: str
    """The collection."""
    field: str
    """The field whose values are gathered."""
    equals: list[Any] | None = None
    """Exactly these values, in any order."""
    subset_of: list[Any] | None = None
    """No value but these."""
    includes: list[Any] | None = None
    """At least these values."""

    @model_validator(mode="after")
    def _compares(self) -> Self:
        self.one_of("equals", "subset_of", "includes")
        return self


class Reference(StateAssertion):
    """Every selected row's field is the key of a row in another collection."""

    verbs = ("reference",)
    reference: str
    """The collection whose rows refer to others."""
    field: str
    """The field that holds the reference."""
    to: str
    """The collection that is referred to."""
    key: str = "id"
    """The field there that it must equal."""


class Transition(StateAssertion):
    """A field of the selected rows went `from` one value `to` another."""

    verbs = ("transition",)
    transition: str
    """The collection."""
    field: str
    """The field that must change."""
    from_: Any = Field(alias="from")
    """Its value before."""
    to: Any
    """Its value after."""


class Unchanged(StateAssertion):
    """The selected rows are as they were when the run began."""

    verbs = ("unchanged",)
    unchanged: str
    """The collection."""


class RowUpdate(Declared):
    """The fields that change in one row. All its others stay."""

    where: Row
    """The row's key."""
    set: Row = {}
    """The fields with their new values."""
    unset: tuple[str, ...] = ()
    """The fields that are removed."""


class Changed(StateAssertion):
    """A collection changed in just these ways. `same_state_as` and a sweep with no `expect` write these."""

    verbs = ("changed",)
    changed: str
    """The collection. This assertion takes no `where`."""
    added: tuple[Row, ...] = ()
    """The rows that are new."""
    updated: tuple[RowUpdate, ...] = ()
    """The rows that are changed."""
    removed: tuple[Row, ...] = ()
    """The key of each row that is gone."""
    ignore: Many[str] = ()
    """Fields that do not count, at any depth."""
    on_the_way: tuple[Row, ...] = ()
    """Rows as a part of the work would leave them. They are unfinished, and not wrong."""

    @model_validator(mode="after")
    def _selects_nothing(self) -> Self:
        if self.where:
            raise validation_error("changed is about a whole collection, and takes no where", "where")
        return self


class Rows(Declared):
    """The rows `in` a collection that match `where`."""

    in_: str = Field(alias="in")
    """The collection."""
    where: Pattern = {}
    """Selects the rows."""


class Order(StateAssertion):
    """The selected rows came before the others: in the journal, or by a field such as a timestamp."""

    verbs = ("order",)
    order: str
    """The collection of the rows that must come first."""
    before: Rows
    """The rows that must come later."""
    by: str | None = None
    """The field that gives the order. By default, the order in which the rows were written."""


class Isolated(StateAssertion):
    """No other tenant's row was added, changed or removed."""

    verbs = ("isolated",)
    isolated: str
    """The collection."""


class Observed(Declared):
    """A call that succeeded, and whose result the agent saw."""

    verbs: ClassVar[tuple[str, ...]] = ("call",)
    call: str
    """The tool."""
    args: Pattern = {}
    """What its arguments must match."""
    result: Pattern = {}
    """What its result must match."""


KINDS: tuple[type[StateAssertion | Observed], ...] = (
    *(Count, Aggregate, Present, Absent, Match, Values, Reference, Transition, Unchanged, Changed, Order, Isolated),
    Observed,
)
VERBS = {verb: kind for kind in KINDS for verb in kind.verbs}


def _kind(value: Any) -> str | None:
    if isinstance(value, dict):
        return next((f"<{VERBS[key].__name__}>" for key in value if key in VERBS), None)
    return f"<{type(value).__name__}>"


def _named(*, calls: bool) -> BeforeValidator:
    verbs = [verb for verb in VERBS if calls or verb != "call"]

    def check(value: Any) -> Any:
        if isinstance(value, Declared) or (isinstance(value, dict) and value.keys() & verbs):
            return value
        first = next(iter(value), "") if isinstance(value, dict) else str(value)
        raise validation_error(unknown_name("assertion", first, verbs))

    return BeforeValidator(check)


AnyStateAssertion = (
    Annotated[Count, Tag("<Count>")]
    | Annotated[Aggregate, Tag("<Aggregate>")]
    | Annotated[Present, Tag("<Present>")]
    | Annotated[Absent, Tag("<Absent>")]
    | Annotated[Match, Tag("<Match>")]
    | Annotated[Values, Tag("<Values>")]
    | Annotated[Reference, Tag("<Reference>")]
    | Annotated[Transition, Tag("<Transition>")]
    | Annotated[Unchanged, Tag("<Unchanged>")]
    | Annotated[Changed, Tag("<Changed>")]
    | Annotated[Order, Tag("<Order>")]
    | Annotated[Isolated, Tag("<Isolated>")]
)
Assertion = Annotated[AnyStateAssertion, Discriminator(_kind), _named(calls=False)]
Fact = Annotated[AnyStateAssertion | Annotated[Observed, Tag("<Observed>")], Discriminator(_kind), _named(calls=True)]
