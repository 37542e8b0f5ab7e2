"""Stagger-spawn: one of N like agents writes the prompt cache, and the rest read it.

An entry that is still being written cannot be read, so agents that start together each pay for
the same prefix at the price of a write.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable

_release: contextvars.ContextVar[Callable[[], object]] = contextvars.ContextVar("release")


async def stagger[Result](
    agents: Iterable[Callable[[], Awaitable[Result]]], *, patience: float = 60
) -> list[Result]:
    """Run `agents` side by side, the first one ahead, and return their results in order.

    The rest start when a model begins to answer the first through `record`, or when the first calls
    `cache_written`, ends, fails or has had `patience` seconds.
    A failure stops no other agent, whose work is paid for: it is raised once all have ended.
    """
    loop, released = asyncio.get_running_loop(), asyncio.Event()

    async def lead(agent: Callable[[], Awaitable[Result]]) -> Result:
        _release.set(lambda: released.is_set() or loop.call_soon_threadsafe(released.set))
        timer = loop.call_later(patience, released.set)
        try:
            return await agent()
        finally:
            timer.cancel()
            released.set()

    async def follow(agent: Callable[[], Awaitable[Result]]) -> Result:
        await released.wait()
        return await agent()

    runs = [(follow if place else lead)(agent) for place, agent in enumerate(agents)]
    tasks = [asyncio.create_task(run) for run in runs]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


def cache_written() -> None:
    """Say that the model has begun to answer. Outside the first agent, this does nothing."""
    if release := _release.get(None):
        release()
