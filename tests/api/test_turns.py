"""The line for the event loop."""

import asyncio
from functools import partial

from tokserve.api.turns import Turns


def test_quick_work_passes_slow_work_and_the_loop_gets_turns_between():
    async def run():
        turns, order = Turns(), []

        def work(name, seconds):
            order.append(name)
            turns.spend(seconds)

        turns.spend(1)
        for name, seconds in (("slow", 0.01), ("slow", 0.01), ("quick", 1e-5), ("quick", 1e-5)):
            assert not turns.has_room
            turns.join(seconds, partial(work, name, seconds))
        while not turns.has_room:
            await asyncio.sleep(0)
            order.append("probe")
        return order

    assert asyncio.run(run()) == ["quick", "quick", "slow", "probe", "slow", "probe", "probe"]


def test_slow_work_is_not_passed_for_ever():
    async def run():
        turns = Turns()

        def quick():
            turns.spend(1)
            turns.join(1e-5, quick)

        quick()
        cancelled = asyncio.create_task(turns.wait(1e-4))
        await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait_for(turns.wait(100), 10)
        return turns.has_room

    assert not asyncio.run(run())
