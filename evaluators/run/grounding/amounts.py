"""Finds amounts of money in text, and tells whether the agent had seen one or could have worked it out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ....common.values import is_number, leaves
from .sources import texts_in

DIGITS = r"[0-9]{1,15}(?:[,.][0-9]{1,6}){0,5}"
NUMBER = re.compile(DIGITS)
SIGN = r"[$\u00a3\u00a5\u20a0-\u20bf]"
CURRENCY = rf"(?:{SIGN}|\b(?:USD|EUR|GBP)\b)"
AMOUNT = re.compile(
    rf"{CURRENCY} ?(?P<after>{DIGITS})(?![0-9]|[.,][0-9]|[kKMB]\b| [a-z]+illion)"
    rf"|(?<![\w.,])(?P<before>{DIGITS}) ?(?:{CURRENCY}(?! ?[0-9])|(?<=[.,][0-9]{{2}} )[A-Z]{{3}}\b)"
)
OPERANDS = 40
"""How many of the latest numbers that were seen, and of the latest amounts that were said, a sum may draw on."""
FEW = 20
"""Among more numbers than this, some two add up to almost any amount."""
LARGEST_COUNT = 12
LARGEST_NUMBER = 1e15


def amounts_in(text: str) -> Iterator[tuple[str, int]]:
    """Yields each amount as it is written, with its value in hundredths."""
    for match in AMOUNT.finditer(text):
        yield match[0], _hundredths(match["after"] or match["before"])


def _hundredths(written: str) -> int:
    """Reads both "1,234.50" and "1.234,50". A last group of three digits is one of thousands."""
    *groups, last = re.split(r"[,.]", written)
    if not groups or (len(last) == 3 and groups != ["0"]):
        return int("".join([*groups, last])) * 100
    return round(float(f"{''.join(groups)}.{last}") * 100)


class SeenAmounts:
    """The numbers that the agent has seen so far, in hundredths."""

    def __init__(self) -> None:
        self._known = {0}
        self._seen: dict[int, set[str]] = {}
        """The latest numbers, each with the fields that held it."""
        self._said: dict[int, set[str]] = {}

    def see(self, value: Any) -> None:
        for text in texts_in(value):
            for written in NUMBER.findall(text):
                self._known.add(_hundredths(written))
                # A comma may also part the items of a list, and three decimals may be just that.
                self._known.update(_hundredths(part) for part in written.split(","))
                if re.fullmatch(r"[0-9]+\.[0-9]{3}", written):
                    self._known.add(round(float(written) * 100))
        for field, number in _operands_in(value):
            self._known.add(number)
            _move_to_end(self._seen, number).add(field)

    def say(self, amount: int) -> None:
        """Notes an amount that the agent has stated, from which it may go on to work out others."""
        self._known.add(amount)
        _move_to_end(self._said, amount)

    def explains(self, amount: int, beside: Iterable[int]) -> bool:
        """Whether an amount was seen, or is one step of arithmetic away. `beside` holds the others of its message."""
        if self._holds(amount):
            return True
        shown = [other for other in islice(beside, OPERANDS) if other != amount and other in self._known]
        operands = {*self._seen, *self._said, *shown} - {0}
        said = {*self._said, *shown}
        for operand in operands:
            others = operands.intersection((amount + operand, amount - operand))
            if any(self._belong_together(operand, other, said) for other in others):
                return True
        for count in range(2, LARGEST_COUNT + 1):
            if amount / count in operands or amount * count in operands:
                return True
        return _is_a_product(amount, operands) or _is_a_running_total(amount, shown)

    def _belong_together(self, one: int, other: int, said: set[int]) -> bool:
        """Whether two numbers may be added. Two prices may, but not a price and a count of seats."""
        if len(self._seen) <= FEW or {one, other} <= said:
            return True
        return not self._seen.get(one, set()).isdisjoint(self._seen.get(other, ()))

    def _holds(self, amount: int) -> bool:
        """An amount may have been given in cents, or be rounded to a whole one."""
        if amount in self._known or amount * 100 in self._known:
            return True
        return amount % 100 == 0 and not self._known.isdisjoint(range(amount - 50, amount + 50))


def _operands_in(value: Any) -> Iterator[tuple[str, int]]:
    """Yields each number that stands alone in a value or its text, with its field, and then each field's total."""
    columns: defaultdict[str, list[int]] = defaultdict(list)
    for field, leaf in leaves(value):
        if is_number(leaf) and abs(leaf) < LARGEST_NUMBER:
            columns[field].append(round(abs(leaf) * 100))
            yield field, columns[field][-1]
        elif isinstance(leaf, str) and NUMBER.fullmatch(leaf):
            columns[field].append(_hundredths(leaf))
            yield field, columns[field][-1]
        elif isinstance(leaf, str):
            for written in re.findall(rf"(?<![\w:.,/-]){DIGITS}(?![\w:/-])", leaf):
                yield field, _hundredths(written)
    yield from ((field, sum(column)) for field, column in columns.items() if len(column) > 1)


def _move_to_end(latest: dict[int, set[str]], number: int) -> set[str]:
    latest[number] = latest.pop(number, set())
    if len(latest) > OPERANDS:
        del latest[next(iter(latest))]
    return latest[number]


def _is_a_product(amount: int, operands: set[int]) -> bool:
    """Whether it is one number times another, a percentage of one, or one with a percentage added or taken off."""
    for rate in operands:
        share = rate / 10_000 if rate > 100 else rate / 100
        factors = [rate / 100, share, 1 + share, 1 - share] if share <= 1 else [rate / 100]
        for factor in factors:
            base = round(amount / factor) if factor > 0 else 0
            near = operands.intersection(range(base - 10, base + 11))
            if any(abs(operand * factor - amount) < 1 for operand in near):
                return True
    return False


def _is_a_running_total(amount: int, shown: list[int]) -> bool:
    """Whether it is the sum of some amounts that stand one after another in its message."""
    total, totals = 0, {0}
    for each in shown:
        total += each
        if total - amount in totals:
            return True
        totals.add(total)
    return False
