import asyncio
import functools
from decimal import Decimal

import pytest

from specmeter.cli.demo.clock import SimulatedLoop
from specmeter.cli.demo.provider import Provider, Reply
from specmeter.instrumentation import record
from specmeter.instrumentation.stagger import cache_written, stagger
from tests.support import emitted


def simulate(work):
    with asyncio.Runner(loop_factory=lambda: SimulatedLoop(0)) as runner:
        return runner.run(work)


def now():
    return asyncio.get_running_loop().time()


async def start_time():
    return now()


def test_five_agents_with_a_20k_prefix_pay_for_33k_tokens_instead_of_125k():
    async def equivalents(together):
        provider = Provider("account", now)
        request = {"model": "claude-opus-5", "system": "x" * 80_000, "messages": []}

        async def worker():
            provider.messages(request | {"cache_control": {}}, Reply([], 0))
            await asyncio.sleep(2)
            cache_written()
            await asyncio.sleep(600)  # The cache would be cold by the time that this one ends.

        await together([worker] * 5)
        return sum(entry.cost_usd for entry in provider.ledger) / Decimal("5e-6")

    assert simulate(equivalents(lambda agents: asyncio.gather(*(a() for a in agents)))) == 125_000
    assert simulate(equivalents(stagger)) == 33_000


@pytest.mark.parametrize(
    ("written_at", "ends_at", "released_at"), [(2, 100, 2), (None, 7, 7), (None, 100, 60)]
)
def test_the_rest_start_at_the_write_the_end_or_the_deadline(written_at, ends_at, released_at):
    async def first():
        if written_at:
            asyncio.get_running_loop().call_later(written_at, cache_written)
        await asyncio.sleep(ends_at)
        return "first"

    assert simulate(stagger([first, start_time, start_time])) == ["first", *[released_at] * 2]


def test_a_failure_releases_the_rest_and_is_raised_once_they_have_finished():
    finished = []

    async def failing():
        await asyncio.sleep(3)
        raise ConnectionError

    async def slow():
        await asyncio.sleep(10)
        finished.append(now())

    with pytest.raises(ConnectionError):
        simulate(stagger([failing, slow, slow]))
    assert finished == [13, 13]


def test_cancelling_starts_nobody_else():
    started = []

    async def worker():
        started.append(now())
        await asyncio.sleep(30)

    async def impatient():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stagger([worker] * 3), 5)
        await asyncio.sleep(100)

    simulate(impatient())
    assert started == [0]


def test_groups_do_not_release_each_other():
    async def first(seconds):
        await asyncio.sleep(seconds)
        cache_written()
        await asyncio.sleep(50)

    async def both():
        groups = (stagger([functools.partial(first, n), start_time]) for n in (1, 9))
        return await asyncio.gather(*groups)

    assert simulate(both()) == [[None, 1], [None, 9]]


def test_a_thread_can_release_them():
    async def group():
        followed = asyncio.Event()

        async def first():
            await asyncio.to_thread(cache_written)
            await followed.wait()

        async def second():
            followed.set()
            return "ran"

        return await asyncio.wait_for(stagger([first, second], patience=3600), 30)

    assert asyncio.run(group()) == [None, "ran"]


@pytest.mark.parametrize(
    ("early", "purpose"),
    [
        ({"type": "response.created", "response": {"id": "r"}}, None),
        ({"object": "list", "model": "m", "data": [], "usage": {"prompt_tokens": 1}}, None),
        (emitted.message(), "title"),
    ],
)
def test_a_recorded_answer_releases_them_and_a_receipt_or_side_call_does_not(early, purpose):
    async def first():
        record(early, purpose=purpose)
        await asyncio.sleep(3)
        record(emitted.message())
        await asyncio.sleep(20)

    assert simulate(stagger([first, start_time])) == [None, 3]


def test_no_agents_give_no_results():
    cache_written()
    assert simulate(stagger([])) == []
