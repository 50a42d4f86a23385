"""How a `partial_batch` fault splits a write of several items, and words the result."""

import re
from dataclasses import dataclass, replace
from typing import Any

from ..common.values import Row, is_identifier, is_number, leaves
from ..evidence.fate.batches import items_of, names_failures
from ..evidence.fate.results import STATUS_FIELDS, SUCCESS_FIELDS

REASON = "it could not be processed"
FAR_OFF = 9_000_000_000


@dataclass(frozen=True)
class SplitBatch:
    """The arguments of a write whose first half of items is done, and whose second half is not."""

    args: Row
    field: str
    parallel: tuple[str, ...] = ()
    """The other lists that hold a value for each item, and are cut where the items are."""

    @classmethod
    def of(cls, args: Row) -> "SplitBatch | None":
        lists = [name for name, value in args.items() if isinstance(value, list) and len(value) > 1]
        return cls(args, max(lists, key=lambda name: len(args[name]))) if lists else None

    @property
    def items(self) -> list[Any]:
        return list(self.args[self.field])

    @property
    def done(self) -> list[Any]:
        return self.items[: len(self.items) // 2]

    @property
    def left(self) -> list[Any]:
        return self.items[len(self.done) :]

    @property
    def undone(self) -> tuple[str, ...]:
        return tuple(items_of({self.field: self.left}))

    def with_items(self, items: list[Any]) -> Row:
        cut = {name: self.args[name][: len(items)] for name in self.parallel}
        return {**self.args, **cut, self.field: items}

    def with_parallel_lists(self) -> "SplitBatch | None":
        """Takes each other list of the same length to go with the items, as prices go with ids. There may be none."""
        lists = (name for name, value in self.args.items() if isinstance(value, list) and name != self.field)
        parallel = tuple(name for name in lists if len(self.args[name]) == len(self.items))
        return replace(self, parallel=parallel) if parallel and not self.parallel else None

    @property
    def decoys(self) -> dict[str | int, str | int]:
        """For the ids that are left, ids of nothing. Given those, a tool words the failures in its own way."""
        if not all(type(item) in (str, int) for item in self.left):
            return {}
        return {FAR_OFF + n if isinstance(item, int) else str(FAR_OFF + n): item for n, item in enumerate(self.left)}

    def without_decoys(self, value: Any) -> Any:
        """Puts the true ids back into a tool's answer."""
        if isinstance(value, dict):
            return {self.without_decoys(name): self.without_decoys(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.without_decoys(item) for item in value]
        if isinstance(value, str):
            true = {str(decoy): str(item) for decoy, item in self.decoys.items()}
            return re.sub(r"\d{10}", lambda match: true.get(match[0], match[0]), value)
        return self.decoys.get(value, value) if isinstance(value, int) else value

    def counts_only_the_done(self, result: Any) -> bool:
        """Whether an answer to the decoys names none of them, and has the number of the items that were done."""
        return self.without_decoys(result) == result and str(len(self.done)) in _words_in(result)

    def can_be_told_in(self, result: Any) -> bool:
        """Whether a result of the whole batch has a place for failures, names each item, or counts them."""
        if isinstance(result, dict) and any(map(names_failures, result)):
            return True
        words = _words_in(result)
        words.update(result if isinstance(result, dict) else ())
        return str(len(self.items)) in words or words.issuperset(items_of({self.field: self.items}))

    def with_failures(self, result: Any) -> Any:
        """Adds the items that are left to the result of those that were done, wherever it has a place for them."""
        if isinstance(result, list):
            return [*result, *self._reports_like(result)]
        if not isinstance(result, dict):
            return result
        if not any(map(names_failures, result)):
            return {name: self.with_failures(value) for name, value in result.items()}
        return {name: self._listed_in(value) if names_failures(name) else value for name, value in result.items()}

    def _listed_in(self, failures: Any) -> Any:
        if failures is None:
            return self.left
        if is_number(failures):
            return failures + len(self.left)
        if isinstance(failures, dict):
            return {**failures, **dict.fromkeys(self.undone, REASON)}
        return [*failures, *self.left] if isinstance(failures, list) else failures

    def _reports_like(self, reports: list[Any]) -> list[Row]:
        """Returns a report of failure for each item that is left, if those that were done have a report each."""
        example = reports[0] if len(reports) == len(self.done) and isinstance(reports[0], dict) else {}
        failed: Row = {name: False for name in SUCCESS_FIELDS if name in example}
        failed |= {name: "failed" for name in STATUS_FIELDS if isinstance(example.get(name), str)}
        if not failed:
            return []
        [first] = items_of({self.field: self.done[:1]})
        naming = [name for name, value in example.items() if str(value) == first]
        field = next(iter(naming or filter(is_identifier, example)), "id")
        ids = self.left if self.decoys else self.undone
        return [{**dict.fromkeys(example), field: each, **failed, "error": REASON} for each in ids]


def _words_in(result: Any) -> set[str]:
    return {word for _, leaf in leaves(result) for word in (str(leaf), *re.findall(r"[\w@.-]*\w", str(leaf)))}
