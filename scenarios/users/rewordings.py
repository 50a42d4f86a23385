"""A request in other words is the same scenario, with the same ids, numbers and expectations."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...agent.ports import Message, Prompt
from ...common.inputs.declared import Declared
from ..formats.scenario import Case, Scenario

MARK = "~reworded-"
REWORDING = (
    "Rewrite the user's message as another person might write it to the same assistant, in the same language. Ask for "
    "exactly the same: add nothing and drop nothing. Keep every id, number, name and quotation exactly as it is "
    "written. Do not answer the message. Write only the new message."
)
TOKEN = re.compile(r"(?:(?<![\w-])-(?=\d))?\w+(?:[.,:/@+-]\w+)*", re.ASCII)
CODE = re.compile(r"[@_]|^[A-Z]{3,}$")
QUOTATION = re.compile(r"[\"\u201c`]([^\"\u201d`\n]+)[\"\u201d`]")


class Reworded(Declared):
    """One message of a request, and other ways to say it."""

    request: str
    reworded: tuple[str, ...] = ()


class SavedRewordings(Declared):
    """The file in which rewordings are kept for review and reuse."""

    rewordings: tuple[Reworded, ...] = ()


def prompt_for(request: str, earlier: Sequence[str], problem: str | None) -> Prompt:
    parts = [REWORDING]
    if earlier:
        parts.append("\n".join(["Word it differently from each of these:", *earlier]))
    if problem:
        parts.append(f"Your last try was refused, because {problem}.")
    return Prompt([Message(role="system", text="\n\n".join(parts)), Message(role="user", text=request)])


def why_unfit(text: str, request: str, earlier: Sequence[str], ids: Collection[str]) -> str | None:
    """Returns why a text is no rewording of a request. `ids` are those of the scenario's state."""
    if not text.strip():
        return "it is empty"
    if text.casefold().split() in [each.casefold().split() for each in (request, *earlier)]:
        return "it is no new wording"
    before, after = set(TOKEN.findall(request)), set(TOKEN.findall(text))
    lost = [token for token in before - after if _has_a_digit(token) or CODE.search(token) or token in ids]
    lost += [quotation for quotation in QUOTATION.findall(request) if quotation not in text]
    lost += _signs_of_numbers(request) - _signs_of_numbers(text)
    if lost:
        return f"it lacks {', '.join(sorted(lost))}"
    added = [token for token in after - before if _has_a_digit(token) or "@" in token]
    return f"it adds {', '.join(sorted(added))}" if added else None


def _signs_of_numbers(text: str) -> set[str]:
    """Returns the signs of currency and percentage in a text, without which a number means something else."""
    return {sign for sign in text if sign == "%" or unicodedata.category(sign) == "Sc"}


def _has_a_digit(token: str) -> bool:
    return any(map(str.isdigit, token))


def with_rewordings(case: Case, requests: Sequence[Sequence[str]]) -> list[Case]:
    """Returns a case and one more for each request. They share its origin and its weight, and so count as one."""
    scenario = case.scenario
    shared: dict[str, object] = {"origin": scenario.origin or scenario.id}
    if scenario.weight:
        shared["weight"] = scenario.weight / (len(requests) + 1)
    scenarios = [scenario.model_copy(update=shared)]
    for number, texts in enumerate(requests, 1):
        turns = zip(scenario.request or (), texts, strict=True)
        request = tuple(turn.model_copy(update={"say": text}) for turn, text in turns)
        scenarios.append(scenarios[0].model_copy(update={"id": f"{scenario.id}{MARK}{number}", "request": request}))
    return [replace(case, scenario=each) for each in scenarios]


def reworded_again(today: dict[str, Case], as_run: dict[str, Scenario]) -> dict[str, Case]:
    """Returns an evaluation's rewordings with today's expectations. Those of a request that has changed are gone."""
    cases: dict[str, Case] = {}
    for name, case in today.items():
        requests: list[list[str]] = []
        while reworded := as_run.get(f"{name}{MARK}{len(requests) + 1}"):
            requests.append([turn.say for turn in reworded.request or ()])
        if requests and name in as_run and as_run[name].request == case.scenario.request:
            cases |= {each.scenario.id: each for each in with_rewordings(case, requests)}
    return cases
