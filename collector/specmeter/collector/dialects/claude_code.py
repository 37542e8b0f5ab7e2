"""Claude Code's logs, spans and metrics."""

from specmeter.collector.dialects.dialect import Dialect, decider, decision, moai_prompt
from specmeter.instrumentation import hazards, hidden, names
from specmeter.instrumentation.hidden import Facts
from specmeter.warehouse.evidence import Habits, Role, TokenType

_PRODUCT = "claude-code"
_PLATFORMS = {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai", "foundry": "azure.ai.inference"}
_PURPOSES = {"compact": "compaction", "generate_session_title": "title"}


def _tool_parameters(text: str) -> Facts:
    paths = {
        "child_agent": ("subagent_type",),
        "mcp_server": ("mcp_server_name",),
        "tool": ("mcp_tool_name",),
    }
    return hidden.pick(hidden.parse(text), paths) | hazards.of_arguments(text)


def _tool_name(name: str) -> Facts:
    if name == "mcp_tool":
        return {"mcp_method": "tools/call"}
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return {"mcp_server": server, "tool": tool} if name.startswith("mcp__") else {"tool": name}


def _query_source(source: str) -> Facts:
    if source.startswith(("agent", "subagent")):
        return {"agent": "subagent"}
    if source.startswith(("main", "sdk", "repl_main_thread")):
        return {}
    return {"purpose": _PURPOSES.get(source, source)}


DIALECT = Dialect(
    "com.anthropic.claude_code*",
    Habits(product=_PRODUCT, rank=80, cache_in_input=False, hides_mcp_names=True),
    spellings={
        # A subagent's spans put the agent's id into the conventions' conversation attribute.
        "conversation_id": ("session.id",),
        "thread_id": ("agent_id",),
        "agent": ("agent.name", "agent_type"),
        "child_agent": ("subagent_type",),
        "provider": (),
        "request_model": ("model", names.REQUEST_MODEL),
        "request_id": ("request_id",),
        "effort": ("effort", names.EFFORT),
        "speed": ("speed",),
        # Spans carry the conventions' input count too, which includes the cache; this does not.
        "input_tokens": ("input_tokens",),
        "cache_read_tokens": ("cache_read_tokens",),
        "cache_write_tokens": ("cache_creation_tokens",),
        "cache_write_long_tokens": ("cache_creation_1h_tokens",),
        "output_tokens": ("output_tokens",),
        "tool_call_id": ("tool_use_id", names.TOOL_CALL_ID),
        "arguments_size": ("tool_input_size_bytes",),
        "result_size": ("tool_result_size_bytes",),
        "loaded_servers": ("server_name",),
        "token_type": ("type",),
    },
    readers={
        "anthropic.provider": lambda name: {"provider": _PLATFORMS.get(name, "anthropic")},
        "tool_parameters": _tool_parameters,
        "tool_name": _tool_name,
        "tool_input": hidden.arguments,
        "decision": decision,
        "source": decider,
        "query_source": _query_source,
        "query_source_safe": _query_source,
        "prompt": moai_prompt,
    },
)

ROLES = (
    Role(_PRODUCT, "api_request", "call"),
    Role(_PRODUCT, "api_error", "failure"),
    Role(_PRODUCT, "claude_code.llm_request", "call"),
    Role(_PRODUCT, "tool_result", "tool"),
    Role(_PRODUCT, "claude_code.tool", "tool"),
    Role(_PRODUCT, "subagent_completed", "thread"),
    Role(_PRODUCT, "claude_code.interaction", "none"),
)

_METRIC = "claude_code.token.usage"
TOKEN_TYPES = (
    TokenType(_METRIC, _METRIC, "input", "uncached_input"),
    TokenType(_METRIC, _METRIC, "cacheRead", "cache_read"),
    TokenType(_METRIC, _METRIC, "cacheCreation", "cache_write"),
    TokenType(_METRIC, _METRIC, "output", "output"),
)
