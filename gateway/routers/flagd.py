"""This router moves traffic by editing a flagd flag file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...common.inputs.files import reading
from ...common.values import lookup
from .base import FileRouter, Split, largest

OUR_SLICE = {"!!": ["the slice of a Seatrial rollout"]}
"""Always true. It marks the condition that a later rollout may replace."""


class Flagd(FileRouter):
    """A flag's `fractional` rule, in a JSON file that flagd watches."""

    key = "flagd"

    flag: str
    """The flag, whose one `fractional` rule is set.

    It is created if need be. Use the conversation as the targeting key.
    """

    def route(self, split: Split) -> str:
        return f"flag {self.flag} in {(split.directory / self.file).resolve()}"

    def read(self, split: Split) -> float | None:
        flag = self._document(split).get("flags", {}).get(self.flag, {})
        rules = list(_fractional_rules(flag.get("targeting")))
        if flag.get("state", "ENABLED") != "ENABLED" or (flag.get("targeting") and len(rules) != 1):
            raise ValueError(f"the flag {self.flag} must be enabled, and its targeting must hold one fractional")
        candidate, control = self._variants(split, flag)
        shares = _shares(flag)
        total = sum(weight for _, weight in shares)
        if [variant for variant, _ in shares] != [candidate, control] or not total:
            return None
        ours = self._targeting(split, flag, rules[0]) == flag["targeting"]
        return float(100 * shares[0][1] / total) if ours else None

    def live_versions(self, split: Split) -> list[str]:
        flag = self._document(split).get("flags", {}).get(self.flag, {})
        if _is_sliced(flag.get("targeting")):
            variants = [flag["targeting"]["if"][2]]
        else:
            variants = largest(dict(_shares(flag))) or [flag.get("defaultVariant")]
        control = self._variants(split, flag)[1]
        return [split.control if variant == control else _version_of(variant, flag) for variant in variants if variant]

    def other_names(self, split: Split, version: str) -> list[str]:
        """A rollout may name a version by a variant or by that variant's value."""
        flag = self._document(split).get("flags", {}).get(self.flag, {})
        value = _version_of(version, flag)
        variants = [variant for variant in flag.get("variants", {}) if _version_of(variant, flag) == value]
        return [name for name in (value, *variants) if name != version]

    def edited(self, split: Split, weight: int) -> str:
        """Sets the flag's two shares. Their order and total stay fixed, which keeps flagd's cohorts stable."""
        document, path = self._document(split), split.directory / self.file
        flag = document.setdefault("flags", {}).setdefault(self.flag, {"state": "ENABLED"})
        candidate, control = self._variants(split, flag)
        for variant, version in ((control, split.control), (candidate, split.candidate)):
            flag.setdefault("variants", {}).setdefault(variant, version)
        rule: dict[str, Any] = next(_fractional_rules(flag.get("targeting")), {"fractional": []})
        bucketing = [part for part in rule["fractional"] if not isinstance(part, list)]
        rule["fractional"] = [*bucketing, [candidate, weight], [control, 100 - weight]]
        flag["targeting"] = self._targeting(split, flag, rule)
        flag["defaultVariant"] = _default_variant(flag, candidate, control, weight)
        indent = re.search(rb"\n([ \t]+)", path.read_bytes()) if path.exists() else None
        return json.dumps(document, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"

    def _targeting(self, split: Split, flag: dict[str, Any], rule: dict[str, Any]) -> Any:
        """Returns the flag's own targeting, or `rule` if it has none, limited to the slice if there is one."""
        own = flag.get("targeting") or rule
        own = own["if"][1] if _is_sliced(own) else own
        inside = [{"in": [{"var": name}, values]} for name, values in split.slice.items()]
        return {"if": [{"and": [OUR_SLICE, *inside]}, own, self._variants(split, flag)[1]]} if inside else own

    def _variants(self, split: Split, flag: dict[str, Any]) -> list[str]:
        variants = flag.get("variants", {})
        return [
            next((name for name, value in variants.items() if version in (name, value)), version)
            for version in (split.candidate, split.control)
        ]

    def _document(self, split: Split) -> Any:
        with reading(path := split.directory / self.file):
            return json.loads(path.read_bytes().strip() or "{}") if path.exists() else {}


def _default_variant(flag: dict[str, Any], candidate: str, control: str, weight: int) -> Any:
    """Returns the variant for a client that sends no targeting key, or that the flag's own conditions leave out."""
    present = flag.get("defaultVariant", control)
    if present is None:  # The application's own default applies.
        return None
    if "fractional" in flag["targeting"]:
        return candidate if weight == 100 else control
    has_own_conditions = not _is_sliced(flag["targeting"]) or "fractional" not in flag["targeting"]["if"][1]
    return present if has_own_conditions and present != candidate else control


def _is_sliced(targeting: Any) -> bool:
    return bool(lookup(targeting, "if.0.and.0") == OUR_SLICE)


def _shares(flag: dict[str, Any]) -> list[tuple[str, float]]:
    """Returns each variant in the flag's fractional rule with its weight, which is 1 where none is written."""
    parts = [part for rule in _fractional_rules(flag.get("targeting")) for part in rule["fractional"]]
    return [(part[0], part[1] if len(part) > 1 else 1) for part in parts if isinstance(part, list)]


def _version_of(variant: str, flag: dict[str, Any]) -> str:
    value = flag.get("variants", {}).get(variant)
    return value if isinstance(value, str) else variant


def _fractional_rules(rule: Any) -> Iterator[dict[str, Any]]:
    if isinstance(rule, dict) and "fractional" in rule:
        yield rule
    elif isinstance(rule, dict | list):
        for part in rule.values() if isinstance(rule, dict) else rule:
            yield from _fractional_rules(part)
