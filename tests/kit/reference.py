"""Writes the manual's reference pages from the code's own descriptions. `make reference` runs it."""

import inspect
import json
import re
import types
import typing
from enum import Enum
from pathlib import Path

import typer
from pydantic import BaseModel

from kit.project import ROOT
from seatrial.api.formats import FORMATS
from seatrial.cli.groups import GROUPS
from seatrial.cli.main import app
from seatrial.common.formatting import format_duration
from seatrial.common.inputs.declared import parse_duration
from seatrial.common.settings import Settings
from seatrial.evaluators.release.definitions import DEFINITIONS, OTHER_METRICS
from seatrial.evidence.findings import Code, Level
from seatrial.scenarios.formats.expectations import Expectations
from seatrial.scenarios.formats.rules import Rules
from seatrial.scenarios.formats.world import Layout

FOLDER = ROOT / "docs" / "reference"
NOTICE = "<!-- Written by `make reference` from the descriptions in the code. Edit those. -->"
FILES = {
    "scenario": "A scenario's file",
    "world": "A world's file",
    "rules": "Audit rules",
    "profile": "A gate profile",
    "rollout": "A rollout's file",
    "release": "A release's file",
    "load": "A load test's file",
    "contract": "A workflow contract",
    "config": "seatrial.yaml",
}
SEVERITIES = {"fail": "fails", "warn": "warns", "indeterminate": "indeterminate", "error": "error"}
LONGEST_LIST = 20


def one_line(text, subject):
    assert text, f"{subject} has no description"
    return " ".join(text.split()).replace("|", r"\|")


def table(*rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def commands():
    top = typer.main.get_command(app).commands
    assert {name for name, command in top.items() if not command.hidden} == {*sum(GROUPS.values(), ())}
    listed = {
        title: [
            (f"{name} {part}".strip(), command)
            for name in names
            for part, command in getattr(top[name], "commands", {"": top[name]}).items()
        ]
        for title, names in GROUPS.items()
    }
    options = [_option(each, name) for group in listed.values() for name, command in group for each in command.params]
    shared = [row for row in dict.fromkeys(options) if options.count(row) > 2 and row[0].startswith("`-")]
    yield "# Commands"
    yield "## Options that several commands share"
    yield table(("Option", "Meaning"), *shared)
    for title, group in listed.items():
        yield f"## {title}"
        for name, command in group:
            rows = [_option(each, name) for each in command.params]
            also = ", ".join(f"{row[0].split()[0].rstrip(',`')}`" for row in rows if row in shared)
            yield f"### `{name}`"
            yield one_line(command.help, name) + (f" It takes {also}." if also else "")
            if own := [row for row in rows if row not in shared]:
                yield table(("Argument", "Meaning"), *own)


def _option(parameter, command):
    if parameter.param_type_name == "argument":
        written = parameter.metavar or parameter.name.upper()
    else:
        written = ", ".join(parameter.opts) + ("" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}")
    default = parameter.default
    usual = f" By default, `{default}`." if default not in (None, False, "", (), Path()) else ""
    needed = " Required." if parameter.required and parameter.param_type_name == "option" else ""
    return f"`{written.replace('|', ' or ')}`", one_line(parameter.help, f"{command} {written}") + usual + needed


def findings():
    yield "# Findings"
    yield "A finding fails its run unless the table says otherwise. `strict` and `tolerate` change that for a scenario."
    for level in Level:
        yield f"## The {level} level"
        codes = (code for code in Code if code.level is level)
        yield table(("Code", "Effect", "Meaning"), *((f"`{c}`", SEVERITIES[c.severity], c.info.meaning) for c in codes))


def metrics():
    meanings = {each.name: each.meaning for each in DEFINITIONS} | OTHER_METRICS
    yield "# Metrics"
    yield "`--json` gives each with its status, numerator, denominator, interval, method, unit, mode and versions."
    yield table(("Metric", "Meaning"), *((f"`{name}`", one_line(meaning, name)) for name, meaning in meanings.items()))


def settings():
    properties = inspect.getmembers(Settings, inspect.isdatadescriptor)
    rows = [(f"`SEATRIAL_{name.upper()}`", one_line(each.__doc__, name)) for name, each in properties if name[0] != "_"]
    yield "# Settings"
    yield "These environment variables configure Seatrial. An empty one counts as not set."
    yield table(("Variable", "Meaning"), *rows)


def parts_of(annotation):
    """Yields a type, and every type inside it."""
    yield annotation
    if typing.get_origin(annotation) is not typing.Literal:
        for inner in typing.get_args(annotation):
            yield from parts_of(inner)


def models_in(field):
    plain = (part for part in parts_of(field.annotation) if not isinstance(part, types.GenericAlias))
    return [part for part in plain if inspect.isclass(part) and issubclass(part, BaseModel) and part is not Layout]


def pages_of_models():
    """Gives each part of a file to the first kind of file that has it."""
    homes = {form.model: kind for kind, form in FORMATS.items()}

    def visit(model, kind):
        model.model_rebuild()
        for inner in (inner for field in model.model_fields.values() for inner in models_in(field)):
            if inner not in homes:
                homes[inner] = kind
                visit(inner, kind)

    for kind in FILES:
        visit(FORMATS[kind].model, kind)
    return homes


def title_of(model):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", model.__name__).capitalize()


def file_keys(kind, homes):
    def link(model):
        page = "" if homes[model] == kind else f"{homes[model]}.md"
        return f"[{title_of(model)}]({page}#{title_of(model).lower().replace(' ', '-')})"

    yield f"# {FILES[kind]}"
    yield f"`seatrial schema {kind}` gives editors these words. Where a key takes a list, one item may stand alone."
    for model in (model for model, home in homes.items() if home == kind):
        shared = Expectations.model_fields if model is Rules else {}
        fields = {name: field for name, field in model.model_fields.items() if name not in shared}
        also = f" They also take the keys of {link(Expectations)} that need no state." if shared else ""
        yield f"## {title_of(model)}"
        yield one_line(model.__doc__, model) + also
        rows = (_key(field.alias or name, field, model, link) for name, field in fields.items())
        yield table(("Key", "Meaning", "Default"), *rows)


def _key(name, field, model, link):
    meaning, choices = one_line(field.description, f"{model.__name__}.{name}"), []
    for part in parts_of(field.annotation):
        if typing.get_origin(part) is typing.Literal:
            choices += typing.get_args(part)
        elif inspect.isclass(part) and not isinstance(part, types.GenericAlias) and issubclass(part, Enum):
            choices += list(part)
    if 1 < len(choices) <= LONGEST_LIST:
        meaning += f" The choices are {', '.join(f'`{choice}`' for choice in choices)}."
    elif choices and isinstance(choices[0], Code):
        meaning += " See [Findings](findings.md)."
    if inner := dict.fromkeys(models_in(field)):
        meaning += f" See {', '.join(map(link, inner))}."
    return f"`{name}`", meaning, _default(field)


def _default(field):
    default, checks = field.default, [*field.metadata, *parts_of(field.annotation)]
    if field.is_required():
        return "required"
    if not isinstance(default, str | int | float | Enum) or default in ("", False) or len(str(default)) > 30:
        return ""
    if any(getattr(check, "func", None) is parse_duration for check in checks):
        return f"`{format_duration(default)}`"
    return f"`{default if isinstance(default, str) else json.dumps(default).removesuffix('.0')}`"


def pages():
    homes = pages_of_models()
    parts = {"commands": commands(), "findings": findings(), "metrics": metrics(), "settings": settings()}
    parts |= {kind: file_keys(kind, homes) for kind in FILES}
    return {FOLDER / f"{name}.md": "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in parts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
