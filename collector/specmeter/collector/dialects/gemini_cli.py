"""Gemini CLI's logs, spans and metrics."""

import re

from specmeter.collector.dialects.dialect import Dialect, decision, moai_prompt
from specmeter.instrumentation import hidden, names
from specmeter.instrumentation.hidden import Facts
from specmeter.warehouse.evidence import Habits, Role, TokenType

_PRODUCT = "gemini-cli"
_SUBAGENT_TURN = re.compile(r"([^#]+)#\d+")
_PURPOSES = {"utility_router": "routing", "utility_compressor": "compaction"}


def _prompt_id(prompt_id: str) -> Facts:
    turn = _SUBAGENT_TURN.fullmatch(prompt_id)
    return {"thread_id": turn[1]} if turn else {}


def _role(role: str) -> Facts:
    is_side_call = role.startswith("utility_")
    return {"purpose": _PURPOSES.get(role, role.removeprefix("utility_"))} if is_side_call else {}


DIALECT = Dialect(
    "gemini-cli*",
    Habits(product=_PRODUCT, rank=80, reasoning_in_output=False),
    spellings={
        # The conventions' agent name is `gemini-cli` on every span.
        "agent": ("agent_name",),
        "thread_id": ("agent_id",),
        "request_model": ("model", names.REQUEST_MODEL),
        "input_tokens": ("input_token_count", names.INPUT_TOKENS),
        "cache_read_tokens": ("cached_content_token_count",),
        "output_tokens": ("output_token_count", names.OUTPUT_TOKENS),
        "reasoning_tokens": ("thoughts_token_count",),
        "tool_prompt_tokens": ("tool_token_count",),
        "error_type": (names.ERROR_TYPE, "error_type"),
        "tool": ("function_name", names.TOOL_NAME),
        "result_size": ("content_length",),
        "mcp_server": ("mcp_server_name",),
        "loaded_servers": ("mcp_servers",),
        "token_type": ("type", names.TOKEN_TYPE),
    },
    readers={
        "prompt_id": _prompt_id,
        "gen_ai.prompt.name": _prompt_id,
        "role": _role,
        "function_args": hidden.arguments,
        "decision": decision,
        "prompt": moai_prompt,
    },
)

ROLES = (
    Role(_PRODUCT, "gemini_cli.api_response", "call"),
    Role(_PRODUCT, "gemini_cli.api_error", "failure"),
    Role(_PRODUCT, "gemini_cli.tool_call", "tool"),
    Role(_PRODUCT, "tool_call", "tool"),
    Role(_PRODUCT, "gemini_cli.agent.start", "thread"),
)

_METRIC = "gemini_cli.token.usage"
TOKEN_TYPES = (
    TokenType(_METRIC, _METRIC, "input", "uncached_input"),
    TokenType(_METRIC, _METRIC, "tool", "uncached_input"),
    TokenType(_METRIC, _METRIC, "cache", "cache_read"),
    TokenType(_METRIC, _METRIC, "cache", "uncached_input", -1),
    TokenType(_METRIC, _METRIC, "output", "output"),
    TokenType(_METRIC, _METRIC, "thought", "output"),
    TokenType(_METRIC, _METRIC, "thought", "reasoning"),
)
