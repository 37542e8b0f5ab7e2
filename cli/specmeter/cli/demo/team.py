"""Plays sessions through the real instrumentation, one developer's process after another."""

import asyncio
import functools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from specmeter.cli.demo.clock import SimulatedLoop
from specmeter.cli.demo.models import MODELS
from specmeter.cli.demo.plan import Role, Session, Task
from specmeter.cli.demo.provider import CHARACTERS_PER_TOKEN, Entry, Provider, Reply
from specmeter.instrumentation import agent, names, record, setup, spec, tool
from specmeter.warehouse.errors import SpecmeterError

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
        runner = asyncio.Runner(loop_factory=functools.partial(SimulatedLoop, start))
        loop = cast(SimulatedLoop, runner.get_loop())
        provider = Provider(developer, loop.now)
        resource = Resource({"service.name": "simulated-team", names.USER: developer})
        tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
        with (
            setup(endpoint=endpoint, tracer_provider=tracers, clock=loop.now_ns) as telemetry,
            runner,
        ):
            runner.run(_all(_Work(session, provider, loop, seed).run() for session in own))
            if not telemetry.flush(patience=30) or telemetry.dropped:
                raise SpecmeterError(f"The receiver at {endpoint} did not take all of the demo.")
        yield provider.ledger


async def _all(work: Iterable[Any]) -> None:
    await asyncio.gather(*work)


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

    async def _task(self, task: Task, seed: str) -> None:
        # Each run draws from its own generator, so that changing one leaves the others as they are.
        rng = random.Random(seed)
        history = [_message("user", rng.randint(300, 1500), rng)]
        with agent(task.role.agent):
            for turn in range(1, task.turns + 1):
                history.append(await self._think(task.role, history, rng))
                if turn == task.turns:
                    break
                if task.helpers and turn == task.turns // 2:
                    await _all(self._task(t, f"{seed} {n}") for n, t in enumerate(task.helpers))
                    history.append(_message("user", 600 * len(task.helpers), rng))
                elif rng.random() < task.asks:
                    await asyncio.sleep(rng.uniform(60, 900))
                    history.append(_message("user", rng.randint(20, 200), rng))
                else:
                    history.append(await _use(rng.choice(task.role.tools), rng))
                size = sum(len(message["content"]) for message in history)
                if size > _LARGEST_CONTEXT * CHARACTERS_PER_TOKEN:
                    history = [_message("user", 4000, rng)]

    async def _think(
        self, role: Role, history: list[dict[str, str]], rng: random.Random
    ) -> dict[str, str]:
        """One model call, and the message that it adds to the history."""
        said = rng.randint(80, 900)
        thought = rng.randint(0, 1500) if role.effort in ("medium", "high") else 0
        serving = MODELS[role.model].provider
        # GLM is reached through an Anthropic-shaped API, and its client knows no better.
        is_openai_shaped = serving not in ("anthropic", "zai")
        api = self._provider.responses if is_openai_shaped else self._provider.messages

        async def create(**request: Any) -> dict[str, Any]:
            reply = Reply([], said + thought, thought)
            response = api(request, reply, spec_id=self._session.spec_id, agent=role.agent)
            await asyncio.sleep(self._provider.ledger[-1].seconds)
            return response

        await record(create, provider=serving if is_openai_shaped else None)(
            **_request(role, history, is_openai_shaped)
        )
        return _message("assistant", said, rng)


def _request(role: Role, history: list[dict[str, str]], is_openai_shaped: bool) -> dict[str, Any]:
    tools = [{"name": name, "description": _text(name, 250)} for name in role.tools]
    system = _text(role.agent, role.system_tokens)
    effort = {"effort": role.effort} if role.effort else None
    if is_openai_shaped:
        prompt = {"instructions": system, "input": history, "reasoning": effort}
    else:
        control = {"type": "ephemeral", "ttl": "1h" if role.long_cache else "5m"}
        prompt = {"system": system, "messages": history, "output_config": effort}
        prompt["cache_control"] = control
    return {"model": role.model, "tools": tools, **prompt}


async def _use(name: str, rng: random.Random) -> dict[str, str]:
    tokens, seconds = _TOOLS[name]
    try:
        with tool(name, arguments={"target": rng.getrandbits(32)}) as call:
            await asyncio.sleep(seconds * rng.uniform(0.5, 2))
            if rng.random() < _FAILING_TOOLS:
                raise TimeoutError
            result = _message("user", round(tokens * rng.lognormvariate(0, 0.6)), rng)
            call.result(result["content"])
            return result
    except TimeoutError:
        return _message("user", 30, rng)


def _message(role: str, tokens: int, rng: random.Random) -> dict[str, str]:
    return {"role": role, "content": _text(f"{rng.getrandbits(64):x}", tokens)}


def _text(mark: str, tokens: int) -> str:
    return mark.ljust(tokens * CHARACTERS_PER_TOKEN, ".")
