"""What renders the console's pages. The service and `--html` render the same ones."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...api.feedback import failures as repairing
from ...api.home import Store
from ...api.rollout.status import by_outcome
from ...api.run.evaluation import Evaluation
from ...api.tokens import Identity, Permission
from ...common.formatting import clock_time, format_number, format_p_value, plural
from ...evaluators.release import figures
from ...evaluators.release.scorecard import Scorecard

LISTED_A_PAGE = 25
LONGEST_IN_A_FILE = 20_000
UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Characters that a reader cannot see, or that would change the order in which they read the rest."""


def url(*path: object, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return "/" + "/".join(quote(str(part), safe="") for part in path) + (f"?{given}" if given else "")


def gate_comparison_url(card: Scorecard) -> str:
    return url("compare", baseline=card.baseline, candidate=card.evaluation, gate=card.versions["profile"])


def as_sentence(clause: str) -> str:
    """Gives a clause its capital and its full stop. A name at its start, such as `v2`, stays as it is."""
    first_word = clause.partition(" ")[0]
    if first_word.isalpha():
        clause = clause[0].upper() + clause[1:]
    return clause.removesuffix(".") + "."


def _as_seen(value: object) -> object:
    return UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", value) if type(value) is str else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("seatrial.web.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_seen,
    )
    formatters = (figures.figure, figures.interval, format_number, format_p_value, clock_time, plural, as_sentence)
    helpers = (*formatters, url, gate_comparison_url, by_outcome, repairing.next_step)
    templates.globals |= {each.__name__: each for each in helpers} | {"Permission": Permission}
    return templates


@lru_cache(maxsize=32)
def _sealed(store: Store, name: str, seal: str) -> Evaluation:
    return Evaluation(store, name)


@dataclass(frozen=True)
class RefusedForm:
    """A form that was sent and refused, with the reason and what had been typed into it."""

    form: str = ""
    message: str = ""
    typed: Mapping[str, list[str]] = field(default_factory=dict)
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Page:
    """A page's content, its own address, and every how many seconds it is read again."""

    title: str
    content: Markup
    address: str | None = None
    refresh: int | None = None


@dataclass(frozen=True)
class Pages:
    """Renders the console's pages from the store as HTML."""

    store: Store
    workflow_url: Callable[[str], str | None] = lambda workflow: None
    embedded: frozenset[str] | None = None
    """In a single file, the runs that it holds. It has no buttons, and links only within itself."""
    reader: Identity | None = None
    signed_in: bool = False
    can_sign_out: bool = True
    projects: tuple[str, ...] = ()
    """Those between which the reader can choose."""
    refused: RefusedForm = field(default_factory=RefusedForm)

    def whole(self, page: Page, *more: str) -> str:
        return self.section("page", page=page, more=more)

    def section(self, template: str, **context: Any) -> Markup:
        shared = {
            "live": self.embedded is None,
            "run_url": self.run_url,
            "reader": self.reader,
            "may": lambda permission: self.reader is not None and self.reader.may(permission),
            "signed_in": self.signed_in,
            "can_sign_out": self.can_sign_out,
            "projects": self.projects,
            "in_project": self.in_project,
            "refused": self.refused,
            "longest": None if self.embedded is None else LONGEST_IN_A_FILE,
        }
        return Markup(_templates().get_template(f"{template}.html").render(**shared, **context))

    def in_project(self, address: str | None) -> str | None:
        """Ties an address to this project, since a second tab may choose another or sign in to one."""
        if not address or self.reader is None:
            return address
        return f"{address}{'&' if '?' in address else '?'}project={self.store.project}"

    def stored(self, name: str) -> Evaluation:
        """Returns a finished evaluation from a cache, since its figures never change."""
        seal = (current := Evaluation(self.store, name)).stored.seal
        return _sealed(self.store, name, seal) if seal else current

    def run_url(self, run: str) -> str | None:
        if " " in run:
            # An outcome or a report has no page of its own.
            return None
        if self.embedded is None:
            return url("evaluations", *run.split("/")) if "/" in run else url("rollouts", run)
        return f"#{run}" if run in self.embedded else None
