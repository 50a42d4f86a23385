"""Totals what models read unasked, or could not read, for the notes of a summary."""

from collections import Counter
from collections.abc import Iterator

from ...common.formatting import format_number, plural
from ...evidence.verdicts import ReaderUse


class ReaderTotals:
    """The runs, tokens and cost of each model, apart for each kind of trouble."""

    def __init__(self) -> None:
        self._runs: Counter[tuple[str, str | None]] = Counter()
        self._tokens: Counter[tuple[str, str | None]] = Counter()
        self._costs: dict[tuple[str, str | None], float] = {}

    def add(self, use: ReaderUse) -> None:
        kind = use.model, use.trouble
        self._runs[kind] += 1
        self._tokens[kind] += use.tokens
        self._costs[kind] = self._costs.get(kind, 0) + (use.cost or 0)

    def notes(self) -> Iterator[str]:
        for kind, count in self._runs.items():
            (model, trouble), runs = kind, plural(count, "run")
            spent = f"{self._tokens[kind]:,} tokens" + (
                f" and a cost of {format_number(cost, 4)}" if (cost := self._costs[kind]) else ""
            )
            if trouble:
                yield f"{model} could not read the answers of {runs}, since {trouble}; trying took {spent}"
            else:
                yield f"the agent's own {model} read unclear answers in {runs}, for {spent}; --reader chooses another"
