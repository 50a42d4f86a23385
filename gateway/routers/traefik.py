"""This router moves traffic by editing a Traefik configuration file."""

from typing import Any

from ...common.inputs.documents import read_document
from ...common.values import MISSING, lookup
from .base import BackendRouter, FileRouter, Split


class Traefik(FileRouter, BackendRouter):
    """A weighted service, in a YAML file that Traefik watches."""

    key = "traefik"

    service: str
    """The weighted service. Stickiness is yours to set up."""

    def route(self, split: Split) -> str:
        return f"service {self.service} in {(split.directory / self.file).resolve()}"

    def read(self, split: Split) -> float | None:
        return self.percent(split, self._services(split))

    def edited(self, split: Split, weight: int) -> str:
        """Rewrites only the two weights in the file, so comments and layout stay as they are."""
        path, weights = split.directory / self.file, self.weights(split, weight)
        document, lines = read_document(path), path.read_bytes().decode("utf-8-sig").splitlines(keepends=True)
        for i, service in reversed(list(enumerate(self._services(split)))):
            node = document.find(["http", "services", self.service, "weighted", "services", i, "weight"])[2]
            assert node is not None
            line, start, end = node.start_mark.line, node.start_mark.column, node.end_mark.column
            lines[line] = f"{lines[line][:start]}{weights[service['name']]}{lines[line][end:]}"
        return "".join(lines)

    def _services(self, split: Split) -> list[dict[str, Any]]:
        services = lookup(read_document(split.directory / self.file).value, "http.services")
        listed: list[dict[str, Any]] = lookup(lookup(services, self.service), "weighted.services")
        if listed is MISSING or not all(isinstance(service.get("weight"), int) for service in listed):
            raise ValueError(f"it needs http.services.{self.service}.weighted.services, each with a weight")
        return listed
