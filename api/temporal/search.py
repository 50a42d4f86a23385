"""Search attributes, by which Temporal's UI and CLI find workflows.

They are set only at a start, since Temporal Cloud bills each later change. Temporal stores them unencrypted.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client, Interceptor, OutboundInterceptor, StartWorkflowInput, WorkflowHandle
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from ...common.inputs.declared import ID
from ...evidence.secrets.redaction import Redactor
from ...evidence.store.evaluations import Store
from .embedded import SEARCH_ATTRIBUTES

PROJECT, AGENT, ROUTE = (SearchAttributeKey.for_keyword(name) for name in SEARCH_ATTRIBUTES)


def attributes(store: Store, *, agent: str | None = None, route: str | None = None) -> TypedSearchAttributes:
    """Leaves out what is not a plain name, such as an agent that goes by its command."""
    redactor = Redactor(store.keys)
    pairs = []
    for key, name in ((PROJECT, store.project), (AGENT, agent), (ROUTE, route)):
        if name and re.fullmatch(ID, name) and redactor.text(name) == name:
            pairs.append(SearchAttributePair(key, name))
    return TypedSearchAttributes(pairs)


@asynccontextmanager
async def registering(client: Client) -> AsyncIterator[None]:
    """Registers the attributes while the block runs, so that a slow cluster holds nothing up."""
    task = asyncio.create_task(_register(client))
    try:
        yield
    finally:
        task.cancel()


async def _register(client: Client) -> None:
    """Temporal Cloud refuses the operator service, and any cluster may."""
    operator, namespace = client.operator_service, client.namespace
    with suppress(RPCError):
        known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
        missing = [name for name in SEARCH_ATTRIBUTES if name not in known.custom_attributes]
        if missing:
            kinds = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            await operator.add_search_attributes(
                AddSearchAttributesRequest(namespace=namespace, search_attributes=kinds)
            )


class OptionalAttributes(Interceptor):
    """Starts a workflow without its search attributes where the namespace does not have them."""

    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        return _RetryWithoutAttributes(next)


class _RetryWithoutAttributes(OutboundInterceptor):
    async def start_workflow(self, input: StartWorkflowInput) -> WorkflowHandle[Any, Any]:
        try:
            return await super().start_workflow(input)
        except RPCError as error:
            if not input.search_attributes or error.status is not RPCStatusCode.INVALID_ARGUMENT:
                raise
        return await super().start_workflow(replace(input, search_attributes=None))
