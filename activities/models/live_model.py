"""A live model: every request is paid for in advance, paced, and retried a bounded number of times."""

import asyncio
import json
import math
import random
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from ...agent.dialects import CHAT
from ...agent.dialects.base import Destination, Dialect, Json, Provider
from ...agent.dialects.streams import Relay
from ...agent.dialects.wire import WirePrompt
from ...agent.ports import ModelError, ModelReply, Prompt, Symptom, Usage
from ...agent.providers import ProviderError, ProviderUnusable, RequestRefused
from ...agent.retry import RetryPolicy
from ...common.logs import log_event
from ...common.values import brief
from ...evidence.events import EndCause
from ...evidence.store.spend import Amount
from ...gateway.clock import RunClock
from ...gateway.refusal import Halt
from .metering import ALLOWANCE, LARGEST_ALLOWANCE, PROVIDER_DIALECTS, Meter
from .shared_replies import SharedReplies

RETRIES = RetryPolicy(attempts=4, max_delay=300)

T = TypeVar("T")


@dataclass(frozen=True)
class ModelRequest:
    """A request for a reply, before Seatrial has put any limit on it."""

    dialect: Dialect
    destination: Destination
    model: str
    body: Json
    own: WirePrompt | None = None
    """The prompt, if an outside agent wrote it."""
    relay: Relay | None = None

    @property
    def options(self) -> Json:
        return self.dialect.options(self.body)

    @property
    def limit(self) -> str:
        """The key under which a limit on the reply is sent."""
        keys = self.dialect.output_limits
        return next((key for key in keys if self.options.get(key)), keys[0])

    @property
    def own_limit(self) -> int | None:
        return _count(self.options.get(self.limit))

    @property
    def choices(self) -> int:
        return _count(self.dialect.choices(self.body)) or 1

    @property
    def size(self) -> int:
        """The bytes that the model will read, with those that the provider holds under a `previous_response_id`."""
        whole = [self.own.body] if self.own and self.own.shortened else []
        return max(len(json.dumps(body)) for body in (self.body, *whole))


@dataclass(frozen=True)
class LiveModel:
    """A provider's model, called within the evaluation's budget, with pacing and retries."""

    meter: Meter
    clock: RunClock
    unpaused: Callable[[], Awaitable[None]]
    name: str = ""
    """PROVIDER:MODEL, for prompts that do not name their own."""
    settings: Json = field(default_factory=dict)
    shared: SharedReplies | None = None

    async def __call__(self, prompt: Prompt) -> ModelReply:
        request = self._request(prompt)
        if self.shared is None:
            return await self._buy(request)
        return await self.shared.reply(prompt, request.destination, request.body, partial(self._buy, request))

    async def _buy(self, request: ModelRequest) -> ModelReply:
        own, relay = request.own, request.relay
        reply = await self._retried(
            request.destination,
            partial(self._counted_reply, request),
            reaches_the_agent=lambda error: isinstance(error, RequestRefused) and bool(own and own.as_written),
            begun=lambda: bool(relay and relay.begun),
        )
        wanted = own or request.dialect.reasoning_turn(reply.wire or {})
        return reply if wanted else reply.model_copy(update={"wire": None})

    async def pass_on(self, to: Destination, body: Json, billed_model: str | None) -> Json:
        """Makes a request that brings no reply, such as one for embeddings. Counting tokens is not billed."""

        async def ask() -> Json:
            size = len(json.dumps(body))
            with self.clock.stopped():
                await self._take_turn()
                if billed_model is None:
                    return await self.meter.providers.post(to, body, self.meter.plan.model_timeout)
                reserved, _ = await self.meter.reserve(to.provider, billed_model, size, 0, 0, 1)
            with self._spending(reserved):
                response = await self.meter.providers.post(to, body, self.meter.plan.model_timeout)
                used = response.get("usage") or {}
                self._settle(
                    reserved, to.provider, billed_model, Usage(input_tokens=used.get("prompt_tokens") or size // 4)
                )
            return response

        def reaches_the_agent(error: ModelError) -> bool:
            return isinstance(error, RequestRefused) or error.failure.symptom is Symptom.NOT_FOUND

        return await self._retried(to, ask, reaches_the_agent=reaches_the_agent)

    def price(self, prompt: Prompt, usage: Usage) -> float | None:
        if isinstance(prompt, WirePrompt):
            price = self.meter.price(prompt.destination.provider, prompt.body["model"])
        else:
            provider, _, model = self.name.partition(":")
            price = self.meter.price(PROVIDER_DIALECTS[provider].provider, model)
        return price.of(usage) if price else None

    def _request(self, prompt: Prompt) -> ModelRequest:
        if isinstance(prompt, WirePrompt):
            model = prompt.body["model"]
            return ModelRequest(prompt.dialect, prompt.destination, model, prompt.request, prompt, prompt.relay)
        provider, _, model = self.name.partition(":")
        dialect = PROVIDER_DIALECTS[provider]
        return ModelRequest(dialect, dialect.destination, model, dialect.request(prompt, model) | self.settings)

    async def _retried(
        self,
        to: Destination,
        ask: Callable[[], Awaitable[T]],
        *,
        reaches_the_agent: Callable[[ModelError], bool],
        begun: Callable[[], bool] = bool,
    ) -> T:
        attempt = 0
        while True:
            attempt += 1
            try:
                return await ask()
            except ModelError as error:
                if reaches_the_agent(error) and not begun():
                    raise
                if begun() or not RETRIES.allows(error.failure, attempt, repeatable=True):
                    when = " in mid-reply" if begun() else f" after {attempt} tries" if attempt > 1 else ""
                    reason = f"{to.provider} failed{when}: {error}"
                    if isinstance(error, ProviderUnusable):
                        self.meter.keep_real_runs_open(reason)
                    raise Halt(EndCause.PROVIDER, reason) from None
                budget = self.meter.budget
                log_event("model retry", project=budget.store.project, evaluation=budget.evaluation, error=str(error))
                if error.failure.retry_after:
                    budget.back_off(error.failure.retry_after)
                with self.clock.stopped():
                    await asyncio.sleep(RETRIES.backoff(attempt, random.Random()))

    async def _counted_reply(self, request: ModelRequest) -> ModelReply:
        """A streamed chat completion tells its tokens only if asked. A server that cannot be asked does not stream."""
        options = request.body.get("stream_options") or {}
        if request.dialect is not CHAT or not request.relay or options.get("include_usage"):
            return await self._whole_reply(request)
        try:
            counted = request.body | {"stream_options": options | {"include_usage": True}}
            return await self._whole_reply(replace(request, body=counted))
        except RequestRefused as error:
            if not re.search("stream_options|include_usage", error.verbatim.message):
                raise
        plain = {key: value for key, value in request.body.items() if key not in ("stream", "stream_options")}
        return await self._whole_reply(replace(request, body=plain))

    async def _whole_reply(self, request: ModelRequest) -> ModelReply:
        """Asks again with more room while a reply is cut at a limit that the agent did not set."""
        # Anthropic refuses a limit that does not exceed the budget for thinking.
        thinking = (request.body.get("thinking") or {}).get("budget_tokens", 0)
        while True:
            room = self.meter.allowance
            wanted = request.own_limit or thinking + room
            reply, our_limit = await self._ask(request, wanted, least=thinking + 1)
            if our_limit is None or not request.dialect.cut_short(reply.wire or {}):
                return reply
            if our_limit < wanted:
                raise Halt(EndCause.CAP, f"a reply was cut at the {our_limit:,} tokens that the caps left for it")
            if room >= LARGEST_ALLOWANCE:
                raise Halt(EndCause.CAP, f"a reply was cut at {our_limit:,} tokens; set {request.limit} to allow more")
            self.meter.allowance = max(self.meter.allowance, 4 * room)

    async def _ask(self, request: ModelRequest, wanted: int, *, least: int) -> tuple[ModelReply, int | None]:
        """Returns the reply, and the limit that Seatrial put on it, if it had to."""
        meter, size, limit = self.meter, request.size, request.limit
        provider = request.destination.provider
        with self.clock.stopped():
            await self._take_turn()
            reserved, given = await meter.reserve(provider, request.model, size, wanted, least, request.choices)
        untouched = given == request.own_limit or (
            request.own and given == wanted and meter.can_afford_any_reply(provider, request.model, request.choices)
        )
        body = request.dialect.with_options(request.body, {} if untouched else {limit: given})
        if request.relay and not untouched:
            request.relay.may_pass_on = False
        with self._spending(reserved, request.relay):
            try:
                response = await meter.providers.post(
                    request.destination, body, meter.plan.model_timeout, request.relay
                )
            except RequestRefused as error:
                if not untouched and re.search(rf"{limit}|\b{given}\b", error.verbatim.message):
                    raise ModelError(f"{error} (Seatrial set {limit} to {given})", Symptom.INVALID) from None
                raise
            return self._settled(request, response, size, reserved), None if untouched else given

    async def _take_turn(self) -> None:
        await asyncio.sleep(self.meter.budget.take_turn())
        await self.unpaused()

    @contextmanager
    def _spending(self, reserved: Amount, relay: Relay | None = None) -> Iterator[None]:
        with self.meter.requesting():
            try:
                yield
            except ModelError as error:
                # A request that was refused cost nothing. One that got no whole answer may have, and stays reserved.
                unanswered = error.failure.symptom in (Symptom.TIMEOUT, Symptom.CONNECTION_RESET, Symptom.MALFORMED)
                broke_off = isinstance(error, ProviderError) and error.may_be_billed
                if not (unanswered or broke_off or (relay and relay.stream.has_content)):
                    self.meter.budget.settle(reserved, Amount())
                raise

    def _settle(self, reserved: Amount, provider: Provider, model: str, usage: Usage) -> None:
        price = self.meter.price(provider, model)
        self.meter.budget.settle(reserved, Amount(1, usage.tokens, price.of(usage) if price else 0))

    def _settled(self, request: ModelRequest, response: Json, size: int, reserved: Amount) -> ModelReply:
        meter = self.meter
        try:
            reply = request.dialect.read_reply(response)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise ModelError(f"the answer holds no reply: {brief(response, 200)}", Symptom.MALFORMED) from None
        guess = Usage(input_tokens=size // 4, output_tokens=len(json.dumps(response)) // 4)
        usage = reply.usage if reply.usage.tokens else guess
        self._settle(reserved, request.destination.provider, request.model, usage)
        meter.tokens_per_byte = max(meter.tokens_per_byte, usage.input_tokens / size)
        meter.least_reply = max(meter.least_reply, min(usage.output_tokens, ALLOWANCE))
        return reply.model_copy(update={"usage": usage, "wire": response})


async def never_paused() -> None:
    """Never waits, since a pause does not hold back the judging of a run that has ended."""


def _count(value: object) -> int | None:
    """Returns a positive number from a request. Local servers take a limit of -1 to mean none."""
    return math.ceil(value) if isinstance(value, int | float) and value > 0 else None
