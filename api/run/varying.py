"""`--vary`: adds rewordings of each request. They are saved, and a model is asked only for those that are missing."""

import asyncio
import logging
import random
from collections.abc import Collection, Sequence
from pathlib import Path

from ...activities.models.live_model import RETRIES
from ...activities.models.metering import PROVIDER_DIALECTS
from ...activities.models.prices import tariff_of
from ...agent.ports import ModelError, Prompt, Usage
from ...agent.providers import Providers
from ...common.errors import SHAPE_ERRORS, BadInput
from ...common.formatting import format_number, plural, some_of
from ...common.inputs.documents import as_yaml
from ...common.inputs.files import reading
from ...common.inputs.validation import load
from ...common.inputs.writing import replace_file
from ...common.runtime.blocking import wait_for
from ...common.values import brief, identifiers, well_formed
from ...scenarios.formats.config import Config, Options
from ...scenarios.formats.scenario import Case
from ...scenarios.users.rewordings import SavedRewordings, prompt_for, why_unfit, with_rewordings
from .planning import caps_of, check_paid_for

log = logging.getLogger("seatrial")

FILE = Path("rewordings.yaml")
HEADING = "# A model wrote these for `seatrial run --vary`. Edit or delete any that asks for something else.\n"
MOST_REWORDINGS, TRIES, SHORTEST_ALLOWANCE = 100, 3, 2048

Wordings = dict[str, list[str]]
"""The rewordings of each message."""


def varied(cases: Sequence[Case], count: int, model: str | None, options: Options, config: Config) -> list[Case]:
    """Returns the cases, each followed by its rewordings. Without a model, only saved ones can be used."""
    if not 1 <= count <= MOST_REWORDINGS:
        raise BadInput(f"--vary takes a number from 1 to {MOST_REWORDINGS}")
    if options.sweep:
        raise BadInput("--vary does not go with a sweep: run them apart")
    ids = _ids_by_message(cases)
    if not ids:
        raise BadInput("--vary rewords a `request`, and the user of each of these scenarios is played")
    wordings = _saved(ids)
    for text in ids:
        wordings.setdefault(text, [])
    wanted = _in_need_of_rewordings(cases, list(ids), wordings, count)
    if wanted and model is None:
        raise BadInput(f"{FILE} has too few rewordings for --vary {count}: give --user-model, such as openai:MODEL")
    if wanted and model:
        check_paid_for(model, options, config)
        wait_for(_Rewriter(model, options, config).fill(wordings, {text: ids[text] for text in wanted}, count))
    requests = {case.scenario.id: _requests(case, wordings, count) for case in cases}
    _report(cases, requests, count)
    found = [each for case in cases for each in with_rewordings(case, requests[case.scenario.id])]
    if len({each.scenario.id for each in found}) < len(found):
        raise BadInput("a scenario has the id that a rewording of another would get; rename it")
    return found


def _messages(case: Case) -> list[str]:
    return [turn.say for turn in case.scenario.request or ()]


def _in_need_of_rewordings(
    cases: Sequence[Case], messages: list[str], wordings: dict[str, list[str]], count: int
) -> list[str]:
    """Returns the messages that have too few rewordings, in a scenario that has too few as a whole."""
    lacking: set[str] = set()
    for case in cases:
        if case.scenario.request and len(_requests(case, wordings, count)) < count:
            lacking.update(_messages(case))
    return [text for text in messages if text in lacking and len(wordings[text]) < count]


def _ids_by_message(cases: Sequence[Case]) -> dict[str, set[str]]:
    """Returns each message of a request, with the ids of its scenario's state that it holds."""
    worlds = {id(case.world): case.world for case in cases}
    of_worlds = {key: identifiers(world.state) for key, world in worlds.items()}
    found: dict[str, set[str]] = {}
    for case in cases:
        known = [*of_worlds[id(case.world)], *identifiers(case.scenario.state)]
        for text in _messages(case):
            found.setdefault(text, set()).update(each for each in known if isinstance(each, str) and each in text)
    return found


def _requests(case: Case, wordings: Wordings, count: int) -> list[list[str]]:
    """A turn that has too few rewordings, as a bare "Yes" may, stays as it is written."""
    texts = _messages(case)
    most = min(count, max((len(wordings[text]) for text in texts), default=0))
    return [[wordings[text][i] if i < len(wordings[text]) else text for text in texts] for i in range(most)]


def _saved(ids: dict[str, set[str]]) -> Wordings:
    wordings: Wordings = {}
    entries = load(SavedRewordings, FILE).rewordings if FILE.exists() else ()
    for entry in entries:
        earlier = wordings.setdefault(entry.request, [])
        for text in entry.reworded:
            problem = why_unfit(text, entry.request, earlier, ids[entry.request]) if entry.request in ids else None
            if problem:
                raise BadInput(f"{FILE}: {brief(text)!r} is no rewording of {brief(entry.request)!r}: {problem}")
            earlier.append(text)
    return wordings


def _save(wordings: Wordings) -> None:
    entries = [{"request": request, "reworded": texts} for request, texts in wordings.items() if texts]
    with reading(FILE):
        replace_file(FILE, HEADING + as_yaml({"rewordings": entries}))


def _report(cases: Sequence[Case], requests: dict[str, list[list[str]]], count: int) -> None:
    written = [case.scenario for case in cases if case.scenario.request]
    if none := [each.id for each in written if not requests[each.id]]:
        raise BadInput(
            f"the model gave no rewording of {some_of(none)} that keeps its ids and numbers; "
            f"give another --user-model, or write one in {FILE}"
        )
    warnings = {
        f"these have fewer than {count} rewordings that keep their ids and numbers": [
            each.id for each in written if len(requests[each.id]) < count
        ],
        "these have a played user, and are not reworded": [case.scenario.id for case in cases if case.scenario.user],
    }
    for warning, names in warnings.items():
        if names:
            log.warning("warning: %s: %s", warning, some_of(names))


class _Rewriter:
    """Asks a model for rewordings. That comes before the evaluation and its budget, so it keeps to the caps itself."""

    def __init__(self, model: str, options: Options, config: Config) -> None:
        self._model, self._timeout, self._caps = model, options.model_timeout, caps_of(options, live=True)
        self._pause = 60 / options.requests_per_minute if options.requests_per_minute else 0
        provider, _, self._name = model.partition(":")
        self._dialect, self._providers = PROVIDER_DIALECTS[provider], Providers()
        self._price = tariff_of(config.prices, self._dialect.provider, self._name)
        self._calls, self._tokens, self._cost = 0, 0, 0.0

    async def fill(self, wordings: Wordings, wanted: dict[str, set[str]], count: int) -> None:
        """Adds to the rewordings, and saves what it has got even if it is stopped."""
        before = sum(map(len, wordings.values()))
        try:
            for request, ids in wanted.items():
                while len(wordings[request]) < count and (text := await self._next(request, wordings[request], ids)):
                    wordings[request].append(text)
        finally:
            await self._providers.close()
            if added := sum(map(len, wordings.values())) - before:
                _save(wordings)
                spent = f"{self._tokens:,} tokens" + (f", cost {format_number(self._cost, 3)}" if self._price else "")
                log.warning("note: %s wrote %s (%s); review %s", self._model, plural(added, "rewording"), spent, FILE)

    async def _next(self, request: str, earlier: Sequence[str], ids: Collection[str]) -> str | None:
        problem = None
        for _ in range(TRIES):
            text = await self._ask(prompt_for(request, earlier, problem), max(SHORTEST_ALLOWANCE, len(request)))
            problem = why_unfit(text, request, earlier, ids)
            if problem is None:
                return text
        return None

    async def _ask(self, prompt: Prompt, allowance: int) -> str:
        """Returns the model's reply, or nothing if that was cut short."""
        size = sum(len(message.text.encode()) for message in prompt.messages)
        attempt = 0
        while True:
            attempt += 1
            await asyncio.sleep(self._pause if self._calls else 0)
            limit = {self._dialect.output_limits[0]: self._affordable(size // 2, allowance)}
            self._calls += 1
            try:
                body = self._dialect.request(prompt, self._name) | limit
                response = await self._providers.post(self._dialect.destination, body, self._timeout)
                reply = self._dialect.read_reply(response)
            except ModelError as error:
                if not RETRIES.allows(error.failure, attempt, repeatable=True):
                    raise BadInput(f"{self._model} could not reword a request: {error}") from None
                await asyncio.sleep(RETRIES.asked_wait(error.failure) or RETRIES.backoff(attempt, random.Random()))
                continue
            except SHAPE_ERRORS:
                raise BadInput(f"{self._model} could not reword a request: its reply cannot be read") from None
            guessed = Usage(input_tokens=size // 2, output_tokens=len(reply.text))
            usage = reply.usage if reply.usage.tokens else guessed
            self._tokens += usage.tokens
            self._cost += self._price.of(usage) if self._price else 0
            return "" if self._dialect.cut_short(response) else well_formed(reply.text.strip())

    def _affordable(self, input_tokens: int, allowance: int) -> int:
        """Returns the longest reply, up to the allowance, that the caps leave room for."""
        caps = self._caps
        while allowance >= 64 and self._calls != caps.model_calls:
            most = Usage(input_tokens=input_tokens, output_tokens=allowance)
            cost = self._cost + (self._price.most_for(most) if self._price else 0)
            if self._tokens + most.tokens <= (caps.tokens or float("inf")) and cost <= (caps.cost or float("inf")):
                return allowance
            allowance //= 2
        raise BadInput("a cap was reached while rewording; raise it, or repeat the command to go on from what is saved")
