"""Routers that watch a file: flagd and Traefik."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.activities.rollout.routers import Route
from seatrial.evidence.values import MISSING, lookup
from seatrial.scenarios.files import read_document, reading
from seatrial.scenarios.routers import Flagd, Traefik

OUR_SLICE = {"!!": ["the slice of a Seatrial rollout"]}
"""Always true. It marks the condition that a later rollout may replace."""


@dataclass(frozen=True)
class FlagdFile(Route):
    declared: Flagd

    def read(self) -> float | None:
        flag = self._document().get("flags", {}).get(self.declared.flag, {})
        splits = list(_splits(flag.get("targeting")))
        if flag.get("state", "ENABLED") != "ENABLED" or (flag.get("targeting") and len(splits) != 1):
            raise ValueError(
                f"the flag {self.declared.flag} must be enabled, and its targeting must hold one fractional"
            )
        candidate, control = self._variants(flag)
        shares = [share for split in splits for share in split["fractional"] if isinstance(share, list)]
        if [share[0] for share in shares] != [candidate, control] or sum(share[-1] for share in shares) != 100:
            return None
        return float(shares[0][1]) if self._targeting(flag, splits[0]) == flag["targeting"] else None

    def write(self, weight: int) -> None:
        """The order and the total stay fixed, which keeps flagd's cohorts stable."""
        document = self._document()
        flag = document.setdefault("flags", {}).setdefault(self.declared.flag, {"state": "ENABLED"})
        candidate, control = self._variants(flag)
        for variant, version in ((control, self.policy.control), (candidate, self.policy.candidate)):
            flag.setdefault("variants", {}).setdefault(variant, version)
        flag.setdefault("defaultVariant", control)
        split: dict[str, Any] = next(_splits(flag.get("targeting")), {"fractional": []})
        bucketing = [part for part in split["fractional"] if not isinstance(part, list)]
        split["fractional"] = [*bucketing, [candidate, weight], [control, 100 - weight]]
        flag["targeting"] = self._targeting(flag, split)
        indent = re.search(rb"\n([ \t]+)", self._path.read_bytes()) if self._path.exists() else None
        _replace(
            self._path, json.dumps(document, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
        )

    def _targeting(self, flag: dict[str, Any], split: dict[str, Any]) -> Any:
        """The flag's own rules around the split, within the slice if there is one."""
        own = flag.get("targeting") or split
        own = own["if"][1] if lookup(own, "if.0.and.0") == OUR_SLICE else own
        inside = [{"in": [{"var": name}, values]} for name, values in self.policy.slice.conditions.items()]
        return {"if": [{"and": [OUR_SLICE, *inside]}, own, self._variants(flag)[1]]} if inside else own

    def _variants(self, flag: dict[str, Any]) -> list[str]:
        variants = flag.get("variants", {})
        return [
            next((name for name, value in variants.items() if version in (name, value)), version)
            for version in (self.policy.candidate, self.policy.control)
        ]

    @property
    def _path(self) -> Path:
        return self.directory / self.declared.file

    def _document(self) -> Any:
        with reading(self._path):
            return json.loads(self._path.read_bytes().strip() or "{}") if self._path.exists() else {}


@dataclass(frozen=True)
class TraefikFile(Route):
    declared: Traefik

    def read(self) -> float | None:
        return self.percent(self.declared, self._services())

    def write(self, weight: int) -> None:
        """Only the two numbers change, so comments and layout stay as they are."""
        path, weights = self.directory / self.declared.file, self.weights(self.declared, weight)
        document, lines = read_document(path), path.read_bytes().decode("utf-8-sig").splitlines(keepends=True)
        for i, service in reversed(list(enumerate(self._services()))):
            node = document.find(["http", "services", self.declared.service, "weighted", "services", i, "weight"])[2]
            assert node is not None
            line, start, end = node.start_mark.line, node.start_mark.column, node.end_mark.column
            lines[line] = f"{lines[line][:start]}{weights[service['name']]}{lines[line][end:]}"
        _replace(path, "".join(lines))

    def _services(self) -> list[dict[str, Any]]:
        services = lookup(read_document(self.directory / self.declared.file).value, "http.services")
        listed: list[dict[str, Any]] = lookup(lookup(services, self.declared.service), "weighted.services")
        if listed is MISSING or not all(isinstance(service.get("weight"), int) for service in listed):
            raise ValueError(f"it needs http.services.{self.declared.service}.weighted.services, each with a weight")
        return listed


def _splits(rule: Any) -> Iterator[dict[str, Any]]:
    if isinstance(rule, dict) and "fractional" in rule:
        yield rule
    elif isinstance(rule, dict | list):
        for part in rule.values() if isinstance(rule, dict) else rule:
            yield from _splits(part)


def _replace(path: Path, text: str) -> None:
    """At once, so that the router never reads half a file."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", suffix=".tmp", delete=False) as new:
        new.write(text.encode())
        os.fchmod(new.fileno(), 0o644)
    if path.exists():
        shutil.copymode(path, new.name)
    Path(new.name).replace(path)
