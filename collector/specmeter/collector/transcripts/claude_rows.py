"""The parts of Claude Code's rows that tell of usage."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from specmeter.collector.transcripts.parser import Count, Shape, Text, Time, texts
from specmeter.instrumentation import digests, names


class CacheCreation(Shape):
    ephemeral_1h_input_tokens: Count | None = None


class OutputDetails(Shape):
    thinking_tokens: Count | None = None


class ServerTools(Shape):
    web_search_requests: Count | None = None


class Counts(Shape):
    """Token counts as Anthropic's API gives them: the input excludes the cache."""

    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheCreation | None = None
    output_tokens: Count | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerTools | None = None

    @property
    def whole_input(self) -> int:
        cached = (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return (self.input_tokens or 0) + cached

    def attributes(self) -> dict[str, int | None]:
        writes, output = self.cache_creation, self.output_tokens_details
        tools = self.server_tool_use
        return {
            names.INPUT_TOKENS: None if self.input_tokens is None else self.whole_input,
            names.CACHE_READ_TOKENS: self.cache_read_input_tokens,
            names.CACHE_WRITE_TOKENS: self.cache_creation_input_tokens,
            names.CACHE_WRITE_LONG_TOKENS: writes.ephemeral_1h_input_tokens if writes else None,
            names.OUTPUT_TOKENS: self.output_tokens,
            names.REASONING_TOKENS: output.thinking_tokens if output else None,
            names.WEB_SEARCH_REQUESTS: tools.web_search_requests if tools else None,
        }


class Iteration(Counts):
    type: str = "message"
    model: str | None = None


class Usage(Counts):
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: list[Iteration] | None = None

    def terms(self) -> dict[str, str | None]:
        return {
            names.SERVED_TIER: self.service_tier,
            names.SPEED: self.speed,
            names.INFERENCE_GEO: self.inference_geo,
        }

    def billed_apart(self) -> Iterator[tuple[int, str, Iteration]]:
        """The position and purpose of each iteration that the top-level counts leave out."""
        steps = self.iterations or []
        fallback = next((step.model for step in steps if step.type == "fallback_message"), None)
        for index, step in enumerate(steps):
            if step.type not in ("message", "fallback_message"):
                yield index, step.type.removesuffix("_message"), step
            # An attempt that declined before any output is free.
            elif fallback and step.model not in (None, fallback) and step.output_tokens:
                yield index, "declined", step


class Block(Text):
    type: str = ""
    id: str | None = None
    name: str | None = None
    input: msgspec.Raw = msgspec.Raw()
    tool_use_id: str | None = None
    # Text for the agent's own tools, but an object of any shape for those that the API runs.
    content: msgspec.Raw = msgspec.Raw()
    is_error: bool | None = None


class Message(Shape):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class ModelTotals(Shape, rename="camel"):
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    long_writes: Count | None = msgspec.field(
        default=None, name="cacheCreationEphemeral1hInputTokens"
    )
    output_tokens: Count | None = None
    thinking_tokens: Count | None = None
    web_search_requests: Count | None = None

    def by_type(self) -> dict[str, int | None]:
        return {
            "input": self.input_tokens,
            "cache_read": self.cache_read_input_tokens,
            "cache_write": self.cache_creation_input_tokens,
            "cache_write_long": self.long_writes,
            "output": self.output_tokens,
            "reasoning": self.thinking_tokens,
            "web_search": self.web_search_requests,
        }


class CostState(Shape, rename="camel"):
    session_id: str
    start_time: Annotated[int, msgspec.Meta(gt=0, lt=9 * 10**12)]
    model_usage: dict[str, ModelTotals]


class Kind(Shape):
    type: str | None = None


class Row(Kind, rename="camel"):
    timestamp: Time | None = None
    session_id: str | None = None
    agent_id: str | None = None
    attribution_agent: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    request_id: str | None = None
    request_ref: str | None = None
    request_session_id: str | None = None
    requested_model: str | None = None
    forked_from: object = None
    effort: str | int | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: Message | None = None
    attachment: msgspec.Raw = msgspec.Raw()
    tool_use_result: msgspec.Raw = msgspec.Raw()
    permission_decision: msgspec.Raw = msgspec.Raw()
    # Of a request, and of the tools and system prompt that requests share.
    id: object = None
    shape_hash: object = None
    shape: msgspec.Raw = msgspec.Raw()


class Permission(Shape):
    decision: str = ""
    source: str = ""


class Prefix(Shape):
    """What a request sends before its messages."""

    system: str | list[Text] | None = None
    tools: list[dict[str, object]] = msgspec.field(default_factory=list)

    def attributes(self) -> dict[str, int | str]:
        # Neither a deferred tool nor the line that identifies the client is part of the prompt.
        loaded = [tool for tool in self.tools if not tool.get("defer_loading")]
        prose = [t for t in texts(self.system) if not t.startswith("x-anthropic-billing-header")]
        return digests.tools(loaded) | digests.system(prose)


class Effort(Shape):
    effort: str | int | None = None


class Sent(Shape):
    model: str | None = None
    output_config: Effort | None = None


class Came(Shape, rename="camel"):
    request_id: str | None = None
    model: str | None = None
    usage: Usage | None = None


class SideCall(Kind):
    """Half of a call that has no assistant row: what was sent, or what came back."""

    source: str | None = None
    sent: Sent | None = None
    came: Came | None = None


class Subagent(Shape, rename="camel"):
    """A subagent's `.meta.json`, or its result in the parent's transcript."""

    agent_id: str | None = None
    agent_type: str | None = None
    resolved_model: str | None = None
    total_tokens: int | None = None
    usage: Usage | None = None


class Delegation(Shape):
    subagent_type: str | None = None
