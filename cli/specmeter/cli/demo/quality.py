"""A simulated triage agent with something wrong in each layer: loops, tools, checks, rollouts."""

import asyncio
import contextlib
import datetime as dt
import random
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry.trace import SpanKind

from specmeter import instrumentation as meter
from specmeter.cli.demo import sender
from specmeter.cli.demo.clock import SimulatedLoop
from specmeter.cli.demo.context import message, text
from specmeter.cli.demo.provider import Entry, Provider, Reply
from specmeter.instrumentation import digests, names
from specmeter.instrumentation.tracing import spans

DEVELOPER = "triage-bot"
_SPEC = "SPEC-OPS-001"
_DAYS, _CASES_A_DAY = 12, 3
# The chance that each model's answer passes.
_MODELS = {"claude-haiku-4-5": 0.5, "claude-sonnet-5": 0.85, "claude-opus-5": 0.95}
_TICKETS = [{"name": name, "description": text(name, 300)} for name in ("search", "get", "close")]
_TOOLS = [
    *({**each, "name": f"mcp__tickets__{each['name']}"} for each in _TICKETS),
    *({"name": f"mcp__wiki__page_{n}", "description": text("wiki", 450)} for n in range(14)),
]


def play(endpoint: str, seed: int, now: dt.datetime) -> list[Entry]:
    """Send twelve days that end the day before `now`. Gives the provider's ledger."""
    midnight = now.astimezone(dt.UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    start, rng = midnight - dt.timedelta(_DAYS), random.Random(f"{seed} {DEVELOPER}")
    return sender.send(
        DEVELOPER, start.timestamp(), endpoint, lambda loop, api: _Bot(loop, api, rng).work()
    )


class _Bot:
    def __init__(self, loop: SimulatedLoop, provider: Provider, rng: random.Random) -> None:
        self._provider = provider
        self._loop = loop
        self._rng = rng
        self._history: list[dict[str, str]] = []
        self._model = self._version = ""

    async def work(self) -> None:
        for day in range(_DAYS):
            self._version = "1.4" if day < 8 else "1.5"
            for case, self._model in enumerate(_MODELS):
                await asyncio.sleep(day * 86400 + (9 + 3 * case) * 3600 - self._loop.time())
                self._history = [message("user", 500, self._rng)]
                with meter.spec(_SPEC, phase="run"), meter.agent("triage", version=self._version):
                    await self._case(day, day * _CASES_A_DAY + case)

    async def _case(self, day: int, number: int) -> None:
        rng = self._rng
        if number % 13 == 6:
            meter.guardrail("prompt-injection", gate="input", decision="block", owasp=1)
            return
        meter.guardrail("prompt-injection", gate="input", decision="allow", owasp=1)
        self._connect(day, number)
        await self._think()
        # Version 1.5 puts the middleware in front of the search.
        found = rng.randint(9000, 22000)
        await self._use(day, "search", number, found, 1500 if self._version == "1.5" else None)
        # One run in twelve asks for the same ticket again and again; one never lets go.
        turns = 110 if number == 29 else 14 if number % 12 == 4 else rng.randint(1, 3)
        for turn in range(turns):
            await self._think()
            await self._use(day, "get", number if turns == 14 else rng.random() + turn, 900)
        if number == 29:
            meter.guardrail("turn-cap", gate="limit", decision="block", owasp=10)
        await self._think()
        if number % 3 == 2:
            self._close(is_approved=self._version == "1.4")
            await self._think()
        meter.guardrail(
            "personal-data", gate="output", decision="allow" if number % 7 else "modify", owasp=2
        )
        meter.evaluation("right-queue", passed=rng.random() < _MODELS[self._model])

    def _connect(self, day: int, number: int) -> None:
        if day < 2:
            with _request("server/discover", {names.MCP_PROTOCOL_VERSION: "2026-07-28"}) as span:
                span.set_attribute(names.ERROR_TYPE, "-32022")
        listed = _TICKETS[::-1] if number % 5 == 0 else _TICKETS
        with _request("tools/list", {**_revision(day), **digests.tools(listed)}):
            pass

    async def _think(self) -> None:
        said = self._rng.randint(80, 400)
        fails = self._rng.random() < (0.2 if self._version == "1.5" else 0.01)

        async def create(**request: Any) -> dict[str, Any]:
            nonlocal fails
            if fails:
                fails = False
                await asyncio.sleep(30)
                raise TimeoutError
            response = self._provider.messages(
                request, Reply([], said), spec_id=_SPEC, agent="triage"
            )
            await asyncio.sleep(self._provider.ledger[-1].seconds)
            return response

        while True:
            with contextlib.suppress(TimeoutError):
                await meter.record(create, provider="anthropic")(
                    model=self._model,
                    tools=_TOOLS,
                    system=text("triage", 3000),
                    messages=self._history,
                    cache_control={"type": "ephemeral"},
                )
                break
        self._history.append(message("assistant", said, self._rng))

    async def _use(
        self, day: int, name: str, subject: object, tokens: int, limit: int | None = None
    ) -> None:
        result = message("user", limit or tokens, self._rng)
        with _request("tools/call", {**_revision(day), names.TOOL_NAME: name}) as span:
            spans.note_arguments(span, {"subject": subject})
            await asyncio.sleep(self._rng.uniform(0.1, 0.9))
            spans.note_result(span, result["content"])
            if limit:
                span.set_attribute(names.TOOL_RESULT_TOKENS, limit)
                span.set_attribute(names.TOOL_ORIGINAL_TOKENS, tokens)
                span.set_attribute(names.TOOL_OVERHEAD_TOKENS, 40)
        self._history.append(result)

    def _close(self, *, is_approved: bool) -> None:
        meter.guardrail(
            "deletions",
            gate="permission",
            decision="allow",
            owasp=6,
            by_person=is_approved,
            tool="delete_duplicates",
        )
        with meter.tool("delete_duplicates"):
            meter.destructive("delete tickets")
        self._history.append(message("user", 20, self._rng))


def _revision(day: int) -> dict[str, str]:
    return {names.MCP_PROTOCOL_VERSION: "2025-11-25" if day < 2 else "2026-07-28"}


@contextlib.contextmanager
def _request(method: str, attributes: Mapping[str, object]) -> Iterator[Any]:
    """The span of an MCP client. The SDK's own would be on the real clock."""
    known = {names.MCP_METHOD: method, names.MCP_SERVER: "tickets", **attributes}
    span = spans.start(method, known, SpanKind.CLIENT)
    yield span
    spans.end(span)
