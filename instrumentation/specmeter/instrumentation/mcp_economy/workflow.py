"""Tools that may be called only in some states of a workflow."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from specmeter.instrumentation.mcp_economy import menu, results
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.tracing import spans

# The least recently used run beyond these starts again from the initial state.
MAX_RUNS = 100_000
_CONTEXT_TOKENS = 100_000
# In multiples of the input price, for a five-minute cache.
_WRITE, _READ = Fraction("1.25"), Fraction("0.1")


def turns_to_repay(saved_tokens: int, context_tokens: int = _CONTEXT_TOKENS) -> int:
    """How many turns a smaller tool list takes to repay the cache miss of changing it once."""
    return math.ceil(context_tokens * (_WRITE - _READ) / (saved_tokens * _READ))


@dataclass(frozen=True)
class Workflow:
    """`allowed` gives a tool's states, and `moves` the state that its success leads to.

    `key` tells from a request's context whose run it is; by default, its connection's.
    `compact` gives descriptions for the initial state, and `hide` lists only the tools that may
    be called. Both change the list, which voids the client's prompt cache.
    """

    initial: str
    allowed: Mapping[str, Collection[str]]
    moves: Mapping[str, str] = field(default_factory=dict)
    key: Callable[[Any], str] | None = None
    compact: Mapping[str, str] = field(default_factory=dict)
    hide: bool = False

    def __post_init__(self) -> None:
        reached = {self.initial, *self.moves.values()}
        for tool, states in self.allowed.items():
            if isinstance(states, str) or not reached.issuperset(states):
                raise ValueError(
                    f"{tool} needs a list of states among {sorted(reached)}: {states!r}"
                )

    @property
    def changes_list(self) -> bool:
        return self.hide or bool(self.compact)

    def allows(self, tool: str, state: str) -> bool:
        return state in self.allowed.get(tool, [state])

    def view(self, state: str) -> object:
        """Equal for two states whose tool lists are equal."""
        hidden = [tool for tool in self.allowed if self.hide and not self.allows(tool, state)]
        return hidden, bool(self.compact) and state == self.initial

    def shown(self, tools: list[Json], state: str) -> list[Json]:
        short = self.compact if state == self.initial else {}
        listed = [
            tool | {"description": short[tool["name"]]} if tool["name"] in short else tool
            for tool in tools
            if not self.hide or self.allows(tool["name"], state)
        ]
        if (saved := menu.tokens(*tools) - menu.tokens(*listed)) > 0:
            spans.warn_once(
                f"in state {state} the tool list is an estimated {saved:,} tokens a turn smaller, "
                f"but each change to it voids the prompt cache: with {_CONTEXT_TOKENS:,} tokens "
                f"cached, one change takes {turns_to_repay(saved):,} turns to repay"
            )
        return listed

    def guidance(self, tool: str, state: str) -> str:
        steps = [f"{t} (to {to})" for t, to in self.moves.items() if self.allows(t, state)]
        advice = (
            f"To move on, call {' or '.join(steps)}." if steps else "No tool leaves this state."
        )
        needed = " or ".join(sorted(self.allowed[tool]))
        return f"FORBIDDEN: {tool} needs the state {needed}, and the state is {state}. {advice}"


@dataclass
class _Run:
    state: str
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Gate:
    """The states of a workflow's runs, in this process's memory."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self._runs: dict[str, _Run] = {}

    def run(self, ctx: Any) -> _Run | None:
        """None where callers cannot be told apart: they must not share one state."""
        if self.workflow.key:
            key = self.workflow.key(ctx)
        else:
            key = "" if ctx.request is None else ctx.session._connection.session_id
        if key is None:
            return None
        self._runs[key] = self._runs.pop(key) if key in self._runs else _Run(self.workflow.initial)
        if len(self._runs) > MAX_RUNS:
            del self._runs[next(iter(self._runs))]
        return self._runs[key]

    async def call(
        self, ctx: Any, send: Callable[[], Awaitable[Json]], announce: Callable[[], Awaitable[None]]
    ) -> Json:
        """Run a tool if its state allows it. `announce` tells the client that the list changed."""
        flow, tool = self.workflow, str(ctx.params.get("name"))
        if tool not in flow.allowed and tool not in flow.moves:
            return await send()
        run = self.run(ctx)
        if run is None:
            return results.refusal(
                f"{tool} depends on a workflow, and this connection has no session. "
                "The server's Workflow needs a key."
            )
        # One at a time, or two calls could both take a step that may be taken once.
        async with run.turn:
            before = run.state
            if not flow.allows(tool, before):
                return results.refusal(flow.guidance(tool, before))
            result = await send()
            if results.is_success(result):
                run.state = flow.moves.get(tool, before)
            if flow.view(run.state) != flow.view(before):
                await announce()
        return result
