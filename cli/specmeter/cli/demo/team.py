"""Plays sessions through the real instrumentation, one developer's process after another."""

import asyncio
import functools
import random
from collections.abc import Iterator, Sequence
from typing import Any

from specmeter.cli.demo import sender
from specmeter.cli.demo.clock import SimulatedLoop
from specmeter.cli.demo.context import FAULTS, Context, message, text
from specmeter.cli.demo.models import MODELS
from specmeter.cli.demo.plan import Session, Task
from specmeter.cli.demo.provider import SECONDS_TO_FIRST_TOKEN, Entry, Provider, Reply
from specmeter.instrumentation import agent, record, spec, tool
from specmeter.instrumentation.budgets.context import REBUILT_TOKENS

# The usual tokens in a tool's result, and the seconds that it takes.
_TOOLS = {
    "read_file": (2500, 0.1),
    "search_code": (900, 0.6),
    "list_files": (300, 0.1),
    "edit_file": (80, 0.2),
    "run_tests": (3500, 40),
    "write_spec": (60, 0.2),
}
# Short of the point where providers charge more for a long context.
_LARGEST_CONTEXT = 160_000
_FAILING_TOOLS = 0.03


def play(sessions: Sequence[Session], endpoint: str, seed: int) -> Iterator[list[Entry]]:
    """Send each developer's sessions to `endpoint`, and yield the provider's ledger for each."""
    for developer in sorted({session.developer for session in sessions}):
        own = [session for session in sessions if session.developer == developer]
        start = min(session.starts_at for session in own).timestamp()
        yield sender.send(developer, start, endpoint, functools.partial(_play, own, seed))


async def _play(own: list[Session], seed: int, loop: SimulatedLoop, provider: Provider) -> None:
    await asyncio.gather(*(_Work(session, provider, loop, seed).run() for session in own))


class _Work:
    """One session."""

    def __init__(self, session: Session, provider: Provider, loop: SimulatedLoop, seed: int):
        self._session = session
        self._provider = provider
        self._loop = loop
        self._seed = f"{seed} {session.developer} {session.spec_id} {session.starts_at:%F %H}"

    async def run(self) -> None:
        session = self._session
        await asyncio.sleep(session.starts_at.timestamp() - self._loop.now())
        with spec(session.spec_id, phase=session.phase):
            await self._task(session.task, self._seed)

    async def _task(self, task: Task, seed: str, cause: str = "first_call") -> None:
        # Each run draws from its own generator, so that changing one leaves the others as they are.
        rng = random.Random(seed)
        context = Context(task.role, [message("user", rng.randint(300, 1500), rng)], cause)
        clears_at = task.clears_at
        with agent(task.role.agent):
            for turn in range(1, task.turns + 1):
                sent = await self._think(context, seed, rng)
                if turn == task.turns:
                    break
                if task.helpers and turn == task.turns // 2:
                    places = range(len(task.helpers))
                    await asyncio.gather(*(self._helper(task, place, seed) for place in places))
                    context.history.append(message("user", 600 * len(task.helpers), rng))
                elif rng.random() < task.asks:
                    pause = rng.uniform(60, 900)
                    await asyncio.sleep(0 if task.asks_early else pause)
                    context.history.append(message("user", rng.randint(20, 200), rng))
                else:
                    context.history.append(await _use(rng.choice(task.role.tools), rng))
                if task.fault:
                    FAULTS[task.fault](context, turn, turn == task.turns * 2 // 3)
                if sent > _LARGEST_CONTEXT:
                    context.restart([message("user", 4000, rng)])
                elif clears_at and sent >= clears_at:
                    notes = text(seed, REBUILT_TOKENS - context.fixed_tokens)
                    context.restart([{"role": "user", "content": notes}, *context.history[-2:]])
                    clears_at = None

    async def _helper(self, task: Task, place: int, seed: str) -> None:
        if place and task.staggers:
            await asyncio.sleep(SECONDS_TO_FIRST_TOKEN + 0.1)
        cause = "parallel_cold_start" if place and not task.staggers else "first_call"
        await self._task(task.helpers[place], f"{seed} {place}", cause)

    async def _think(self, context: Context, thread: str, rng: random.Random) -> int:
        """One model call, which adds its answer to the history. Gives the tokens sent."""
        role = context.role
        said = rng.randint(80, 900)
        thought = rng.randint(0, 1500) if role.effort in ("medium", "high") else 0
        serving = MODELS[role.model].provider
        # GLM is reached through an Anthropic-shaped API, and its client knows no better.
        is_openai_shaped = serving not in ("anthropic", "zai")
        api = self._provider.responses if is_openai_shaped else self._provider.messages
        memo = {"spec_id": self._session.spec_id, "agent": role.agent, "thread": thread}
        memo["cause"] = context.send(self._loop.now())
        billed = []

        async def create(**request: Any) -> dict[str, Any]:
            response = api(request, Reply([], said + thought, thought), **memo)
            billed.append(self._provider.ledger[-1])
            await asyncio.sleep(billed[0].seconds)
            return response

        await record(create, provider=serving if is_openai_shaped else None)(
            **context.request(is_openai_shaped)
        )
        context.history.append(message("assistant", said, rng))
        return billed[0].input_tokens


async def _use(name: str, rng: random.Random) -> dict[str, str]:
    tokens, seconds = _TOOLS[name]
    try:
        with tool(name, arguments={"target": rng.getrandbits(32)}) as call:
            await asyncio.sleep(seconds * rng.uniform(0.5, 2))
            if rng.random() < _FAILING_TOOLS:
                raise TimeoutError
            result = message("user", round(tokens * rng.lognormvariate(0, 0.6)), rng)
            call.result(result["content"])
            return result
    except TimeoutError:
        return message("user", 30, rng)
