"""An agent's values cross to JSON and back in the same way, with pydantic and without."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from seatrial import Ending
from seatrial.common import json_form


@dataclass
class Note:
    id: UUID
    tags: tuple[UUID, ...] = (UUID(int=9),)


@pytest.fixture(autouse=True, params=[True, False], ids=["pydantic", "plain"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(json_form, "HAS_PYDANTIC", request.param)


@pytest.mark.parametrize(
    ("first", "now"),
    [
        ("a", "b"),
        (UUID(int=1), UUID(int=2)),
        (datetime(2026, 1, 2, tzinfo=UTC), datetime(2026, 1, 3, tzinfo=UTC)),
        (date(2026, 1, 2), date(2026, 1, 3)),
        (Decimal("1.50"), Decimal(2)),
        (Path("a"), Path("b")),
        (Ending.REFUSED, Ending.COMPLETED),
        (("a", 1), ("b", 1)),
        ({"key": "a"}, {"key": "b"}),
        (Note(UUID(int=1)), Note(UUID(int=2))),
    ],
)
def test_a_recorded_argument_comes_back_in_its_own_type(first, now):
    restored = json_form.from_json_form(json_form.to_json_form(first), like=now)
    assert (restored, type(restored)) == (first, type(first))


def test_what_json_cannot_hold_is_refused_unless_there_is_a_fallback():
    with pytest.raises(ValueError):
        json_form.to_json_form([object()])
    assert json_form.to_json_form([object()], fallback=lambda value: "?") == ["?"]
