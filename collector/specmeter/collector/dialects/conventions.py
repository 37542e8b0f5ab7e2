"""The GenAI and MCP conventions, their older names, and the names that libraries use instead.

None of these can mean something else under another scope, so they are read under every scope.
"""

import re

from specmeter.instrumentation import names
from specmeter.warehouse.evidence import Role, TokenType

_USAGE_KEY = re.compile(
    r"(?:gen_ai|llm|ai|(?P<maker>anthropic|openai))\.(?:usage|token_count)\.(.+)"
)
# Shares of another count, and what is no count at all.
_NOT_A_KIND = re.compile(
    r"text|image|video|uncached|no(n)?cache|miss|5m|30m|compaction|cost|price|ratio$|rate$"
)
# What the rest of a usage key says, in letters and digits only. The first match wins.
_KINDS = {
    "cache_write_long_tokens": re.compile(r"(cache|ephemeral).*(1h|12h)"),
    "cache_write_tokens": re.compile(r"cache.*(write|creation)"),
    "cache_read_tokens": re.compile(r"cache.*(read|hit)|cached"),
    "reasoning_tokens": re.compile(r"reasoning|thinking|thought"),
    "web_search_requests": re.compile(r"websearch(requests|calls)"),
    "input_tokens": re.compile(r"^(input|prompt)(tokens|tokencount)?$"),
    "output_tokens": re.compile(r"^(output|completion)(tokens|tokencount)?$"),
    "total_tokens": re.compile(r"^total(tokens|tokencount)?$"),
}

# The cache counts as the Anthropic and Bedrock APIs name them. Their input leaves the cache out.
API_CACHE_NAMES = tuple(
    f"gen_ai.usage.cache_{kind}_input_tokens" for kind in ("read", "creation", "write")
)


def field_by_rule(key: str) -> str | None:
    """The count that an unlisted usage attribute spells, such as `llm.usage.cachedTokens`."""
    if not (usage := _USAGE_KEY.fullmatch(key)):
        return None
    words = re.sub(r"[^a-z0-9]", "", usage[2].lower())
    if "audio" in words:
        return "audio_tokens"
    if _NOT_A_KIND.search(words):
        return None
    field = next((field for field, kind in _KINDS.items() if kind.search(words)), None)
    # A maker's own input count need not mean what the conventions' does.
    return None if usage["maker"] and field == "input_tokens" else field


SPELLINGS: dict[str, tuple[str, ...]] = {
    "spec_id": (names.SPEC_ID,),
    "repository_spec_id": (names.REPOSITORY_SPEC_ID,),
    "prompt_spec_id": (names.PROMPT_SPEC_ID,),
    "phase": (names.SPEC_PHASE,),
    "agent": (
        names.AGENT_NAME,
        "agent.name",
        "ai.telemetry.functionId",
        "langsmith.metadata.lc_agent_name",
    ),
    "agent_version": (names.AGENT_VERSION,),
    "entity": ("traceloop.entity.name",),
    "conversation_id": (names.CONVERSATION_ID, "session.id", "conversation.id"),
    "thread_id": (names.THREAD_ID,),
    "purpose": (names.PURPOSE,),
    "user_name": ("user.email", names.USER, "enduser.id"),
    "user_id": ("user.account_uuid", "user.account_id", "user.id", "installation.id"),
    "repository": (names.REPOSITORY,),
    "branch": (names.BRANCH,),
    "worktree": (names.WORKTREE,),
    "operation": (
        *(names.OPERATION, "openinference.span.kind", "llm.request.type"),
        *("traceloop.span.kind", "ai.operationId"),
    ),
    "error_type": (names.ERROR_TYPE,),
    "provider": (
        *(names.PROVIDER, "gen_ai.system", "llm.provider", "llm.system", "ai.model.provider"),
    ),
    "request_model": (names.REQUEST_MODEL, "llm.request.model_name", "ai.model.id"),
    "response_model": (
        *(names.RESPONSE_MODEL, "llm.response.model_name", "ai.response.model"),
        *("llm.model_name", "embedding.model_name"),
    ),
    "request_id": (names.REQUEST_ID, "anthropic.request.id"),
    "response_id": (names.RESPONSE_ID, "ai.response.id"),
    "effort": (names.EFFORT, "gen_ai.request.reasoning_effort"),
    "requested_tier": (
        *(names.REQUESTED_TIER, "anthropic.request.service_tier", "openai.request.service_tier"),
        *("gen_ai.openai.request.service_tier", "gen_ai.request.service_tier"),
    ),
    "served_tier": (
        *(names.SERVED_TIER, "anthropic.response.service_tier", "openai.response.service_tier"),
        *("gen_ai.openai.response.service_tier", "gen_ai.response.service_tier"),
        "anthropic.usage.service_tier",
    ),
    "speed": (
        *(names.SPEED, "anthropic.response.speed", "anthropic.usage.speed"),
        "anthropic.request.speed",
    ),
    "inference_geo": (
        *(names.INFERENCE_GEO, "anthropic.response.inference_geo"),
        *("anthropic.usage.inference_geo", "anthropic.request.inference_geo"),
    ),
    "server_address": ("server.address",),
    "tools_hash": (names.TOOLS_HASH,),
    "tools_sorted_hash": (names.TOOLS_SORTED_HASH,),
    "system_hash": (names.SYSTEM_HASH,),
    "tool": (names.TOOL_NAME, "tool.name", "ai.toolCall.name"),
    "tool_call_id": (names.TOOL_CALL_ID, "ai.toolCall.id"),
    "arguments_hash": (names.TOOL_ARGUMENTS_HASH,),
    "token_type": (names.TOKEN_TYPE,),
    "mcp_server": (names.MCP_SERVER, "anthropic.mcp.server.name"),
    "mcp_method": (names.MCP_METHOD,),
    "mcp_protocol_version": (names.MCP_PROTOCOL_VERSION,),
    "mcp_session_id": (names.MCP_SESSION_ID,),
    "loaded_servers": (names.TOOLS_SERVERS,),
    "hazard": (names.TOOL_HAZARD,),
    "evaluation_name": (names.EVALUATION_NAME,),
    "evaluation_label": (names.EVALUATION_LABEL,),
    "evaluation_score": (names.EVALUATION_SCORE,),
    "guardrail": (names.GUARDRAIL_NAME,),
    "gate": (names.GUARDRAIL_GATE,),
    "decision": (names.GUARDRAIL_DECISION,),
    "decider": (names.GUARDRAIL_DECIDER,),
    "owasp_class": (names.GUARDRAIL_OWASP,),
    # Other spellings of the counts are found by `field_by_rule`.
    "input_tokens": (names.INPUT_TOKENS, "ai.usage.tokens"),
    "cache_read_tokens": (names.CACHE_READ_TOKENS,),
    "cache_write_tokens": (names.CACHE_WRITE_TOKENS,),
    "cache_write_long_tokens": (names.CACHE_WRITE_LONG_TOKENS,),
    "output_tokens": (names.OUTPUT_TOKENS,),
    "reasoning_tokens": (names.REASONING_TOKENS,),
    "web_search_requests": (names.WEB_SEARCH_REQUESTS,),
    "compaction_input_tokens": ("anthropic.usage.compaction.input_tokens",),
    "compaction_output_tokens": ("anthropic.usage.compaction.output_tokens",),
    "duration_ms": (names.DURATION_MS,),
    "tools_count": (names.TOOLS_COUNT,),
    "tools_size": (names.TOOLS_SIZE,),
    "system_size": (names.SYSTEM_SIZE,),
    "arguments_size": (names.TOOL_ARGUMENTS_SIZE,),
    "result_size": (names.TOOL_RESULT_SIZE,),
    "result_tokens": (names.TOOL_RESULT_TOKENS,),
    "original_tokens": (names.TOOL_ORIGINAL_TOKENS,),
    "overhead_tokens": (names.TOOL_OVERHEAD_TOKENS,),
    "is_success": ("success",),
    "is_unbilled": ("litellm.cache_hit",),
    "is_copy": (names.IS_COPY,),
    # These two are not evidence fields: they complete an event's name and time.
    "event_name": ("event.name",),
    "event_time": ("event.timestamp",),
}

RESOURCE_SPELLINGS = {
    "resource_spec_id": (names.SPEC_ID,),
    "resource_agent": (names.AGENT_NAME,),
    "service": ("service.name",),
    "instance": ("service.instance.id",),
    **{
        field: SPELLINGS[field]
        for field in (
            *("phase", "agent_version", "conversation_id", "user_name", "user_id"),
            *("repository", "branch", "worktree"),
        )
    },
}

_WORDS = {
    "call": (
        "chat generate_content text_completion completion embeddings embedding llm "
        "acompletion aembedding "
        "ai.generatetext.dogenerate ai.streamtext.dostream ai.generateobject.dogenerate "
        f"ai.streamobject.dostream ai.embed.doembed ai.embedmany.doembed {names.CALL_EVENT}"
    ),
    # Looks at a call again; never a second call.
    "repeat": "fetch_response",
    "tool": f"execute_tool tool ai.toolcall {names.TOOL_EVENT}",
    "agent": (
        "invoke_agent invoke_workflow create_agent agent_step agent workflow chain task "
        "ai.generatetext ai.streamtext ai.generateobject ai.streamobject ai.embed ai.embedmany"
    ),
    "context": names.CONTEXT_EVENT,
    "thread": names.THREAD_EVENT,
    "none": "count_tokens none",
}
ROLES = tuple(Role(None, word, role) for role, words in _WORDS.items() for word in words.split())

_HISTOGRAM = "gen_ai.client.token.usage"
_COUNTERS = "gen_ai.client.inference.usage"
_SESSION = names.SESSION_TOKENS_METRIC

TOKEN_TYPES = (
    # The histogram cannot tell cached input from the rest: its kind is plain `input`.
    TokenType(_HISTOGRAM, _HISTOGRAM, "input", "input", counts_calls=True),
    TokenType(_HISTOGRAM, _HISTOGRAM, "prompt", "input", counts_calls=True),
    TokenType(_HISTOGRAM, _HISTOGRAM, "output", "output"),
    TokenType(_HISTOGRAM, _HISTOGRAM, "completion", "output"),
    TokenType(_COUNTERS, f"{_COUNTERS}.input_tokens", "", "uncached_input"),
    TokenType(_COUNTERS, f"{_COUNTERS}.cache_read.input_tokens", "", "cache_read"),
    TokenType(_COUNTERS, f"{_COUNTERS}.cache_read.input_tokens", "", "uncached_input", -1),
    TokenType(_COUNTERS, f"{_COUNTERS}.cache_write.input_tokens", "", "cache_write"),
    TokenType(_COUNTERS, f"{_COUNTERS}.cache_write.input_tokens", "", "uncached_input", -1),
    TokenType(_COUNTERS, f"{_COUNTERS}.output_tokens", "", "output"),
    TokenType(_COUNTERS, f"{_COUNTERS}.reasoning.output_tokens", "", "reasoning"),
    TokenType(_SESSION, _SESSION, "input", "uncached_input", is_inherited=True),
    *(
        TokenType(_SESSION, _SESSION, kind, kind, is_inherited=True)
        for kind in (
            *("cache_read", "cache_write", "cache_write_long", "output", "reasoning"),
            "web_search",
        )
    ),
)
