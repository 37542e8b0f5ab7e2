"""Codex's logs, spans and metrics."""

from specmeter.collector.dialects.dialect import Dialect, decider, decision, moai_prompt
from specmeter.instrumentation import hidden, names
from specmeter.instrumentation.hidden import Facts
from specmeter.warehouse.evidence import Habits, Role, TokenType

_PRODUCT = "codex"


def _arguments(text: str) -> Facts:
    facts = hidden.arguments(text)
    if '"agent_type"' in text:
        facts |= hidden.pick(hidden.parse(text), {"spawned_agent": ("agent_type",)})
    return facts


def _output(text: str) -> Facts:
    facts = hidden.result(text)
    if '"nickname"' in text:
        facts |= hidden.pick(hidden.parse(text), {"spawned_thread_id": ("agent_id",)})
    return facts


def _call_id(call_id: str) -> Facts:
    # The model calls `exec`, and the script that it wrote calls these.
    return {"operation": "none"} if call_id.startswith("exec-") else {}


DIALECT = Dialect(
    "codex*",
    Habits(product=_PRODUCT, rank=80, matches_by_counts=True),
    spellings={
        "conversation_id": ("conversation.id", "sender_thread_id"),
        "spawned_thread_id": ("receiver_thread_id",),
        "request_model": ("model",),
        "effort": ("model_reasoning_effort", "codex.request.reasoning_effort"),
        "requested_tier": ("service_tier",),
        "input_tokens": ("input_token_count", names.INPUT_TOKENS),
        "cache_read_tokens": ("cached_token_count", names.CACHE_READ_TOKENS),
        "cache_write_tokens": ("cache_write_token_count", names.CACHE_WRITE_TOKENS),
        "output_tokens": ("output_token_count", names.OUTPUT_TOKENS),
        "reasoning_tokens": ("reasoning_token_count", "codex.usage.reasoning_output_tokens"),
        "tool": ("tool_name",),
        "tool_call_id": ("call_id",),
        "mcp_server": ("mcp_server",),
        "loaded_servers": ("mcp_servers",),
        "token_type": ("token_type",),
    },
    readers={
        "call_id": _call_id,
        "tool_source": lambda source: {"operation": "execute_tool"} if source == "direct" else {},
        "kind": lambda kind: {"operation": "codex.spawn"} if kind == "spawn" else {},
        "arguments": _arguments,
        "output": _output,
        "tool_name": lambda name: {"purpose": "spawn"} if name == "spawn_agent" else {},
        "decision": decision,
        "source": decider,
        "prompt": moai_prompt,
    },
)

ROLES = (
    Role(_PRODUCT, "codex.sse_event", "call"),
    Role(_PRODUCT, "codex.tool_result", "tool"),
    Role(None, "codex.spawn", "spawn"),
)

_METRIC = "codex.turn.token_usage"
TOKEN_TYPES = (
    TokenType(_METRIC, _METRIC, "input", "uncached_input"),
    TokenType(_METRIC, _METRIC, "cached_input", "cache_read"),
    TokenType(_METRIC, _METRIC, "cached_input", "uncached_input", -1),
    TokenType(_METRIC, _METRIC, "cache_write_input", "cache_write"),
    TokenType(_METRIC, _METRIC, "cache_write_input", "uncached_input", -1),
    TokenType(_METRIC, _METRIC, "output", "output"),
    TokenType(_METRIC, _METRIC, "reasoning_output", "reasoning"),
)
