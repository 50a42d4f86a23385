"""Workflows have search attributes where the namespace has them, and start all the same where it does not."""

import asyncio

from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest, RemoveSearchAttributesRequest

from kit import rollouts
from seatrial.api.temporal import connection, search
from seatrial.api.temporal.embedded import SEARCH_ATTRIBUTES
from seatrial.api.temporal.rollout_workflow import ensure_workflow


def test_the_embedded_server_has_them_and_a_start_does_not_need_them(project):
    rollout = rollouts.start(project)

    async def started_with(client):
        await ensure_workflow(client, rollout, anew=True)
        found = await client.get_workflow_handle(rollout.workflow_id).describe()
        return found.typed_search_attributes.get(search.AGENT)

    async def check():
        async with connection.connected(project.store) as client, asyncio.timeout(60):
            operator, listing = client.operator_service, ListSearchAttributesRequest(namespace=client.namespace)
            assert set((await operator.list_search_attributes(listing)).custom_attributes) == set(SEARCH_ATTRIBUTES)
            assert await started_with(client) == "v2"
            await operator.remove_search_attributes(
                RemoveSearchAttributesRequest(namespace=client.namespace, search_attributes=SEARCH_ATTRIBUTES)
            )
            while await started_with(client):
                await asyncio.sleep(0.2)

    asyncio.run(check())


def test_only_plain_names_become_attributes(project):
    for agent in ("cmd:python agent.py", "https://agents.example/run", "sk-proj-" + "a1B2c3D4" * 6):
        assert [pair.key for pair in search.attributes(project.store, agent=agent)] == [search.PROJECT]
