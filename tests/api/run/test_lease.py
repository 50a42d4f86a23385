import asyncio

from seatrial.api.lease import finishes_before


def test_work_that_has_lost_its_lease_is_wound_up_even_if_its_command_ends_meanwhile():
    happened = []

    async def command():
        stopping = asyncio.Event()

        async def work():
            try:
                await asyncio.Future()
            finally:
                stopping.set()
                await asyncio.sleep(0.05)
                happened.append("wound up")

        holder = asyncio.create_task(finishes_before(work(), lambda: True))
        await stopping.wait()
        holder.cancel()
        await asyncio.wait([holder])
        happened.append("cancelled" if holder.cancelled() else "returned")

    asyncio.run(command())
    assert happened == ["wound up", "cancelled"]
