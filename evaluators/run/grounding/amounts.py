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
        self._seen: dict[int, None] = {}
        self._said: dict[int, None] = {}

    def see(self, value: Any) -> None:
        for text in texts_in(value):
            for written in NUMBER.findall(text):
                self._known.add(_hundredths(written))
                # A comma may also part the items of a list, and three decimals may be just that.
                self._known.update(_hundredths(part) for part in written.split(","))
                if re.fullmatch(r"[0-9]+\.[0-9]{3}", written):
                    self._known.add(round(float(written) * 100))
        for number in _operands_in(value):
            self._known.add(number)
            _move_to_end(self._seen, number)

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
        if any(amount + operand in operands or amount - operand in operands for operand in operands):
            return True
        for count in range(2, LARGEST_COUNT + 1):
            if amount / count in operands or amount * count in operands:
                return True
        return _is_a_product(amount, operands) or _is_a_running_total(amount, shown)

    def _holds(self, amount: int) -> bool:
        """An amount may have been given in cents, or be rounded to a whole one."""
        if amount in self._known or amount * 100 in self._known:
            return True
        return amount % 100 == 0 and not self._known.isdisjoint(range(amount - 50, amount + 50))


def _operands_in(value: Any) -> Iterator[int]:
    """Yields the numbers that stand alone in a value or in its text, and then the total of each repeated field."""
    columns: defaultdict[str, list[int]] = defaultdict(list)
    for field, leaf in leaves(value):
        if is_number(leaf) and abs(leaf) < LARGEST_NUMBER:
            columns[field].append(round(abs(leaf) * 100))
            yield columns[field][-1]
        elif isinstance(leaf, str) and NUMBER.fullmatch(leaf):
            columns[field].append(_hundredths(leaf))
            yield columns[field][-1]
        elif isinstance(leaf, str):
            yield from map(_hundredths, re.findall(rf"(?<![\w:.,/-]){DIGITS}(?![\w:/-])", leaf))
    yield from (sum(column) for column in columns.values() if len(column) > 1)


def _move_to_end(latest: dict[int, None], number: int) -> None:
    latest.pop(number, None)
    latest[number] = None
    if len(latest) > OPERANDS:
        del latest[next(iter(latest))]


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
