"""The attributes whose text may be kept.

Emitters put prompts and commands under ordinary keys (`output`, `arguments`, `reasoning`), so
text is kept only by name. Numbers and booleans need no entry.
"""

import fnmatch
import functools
import re
from collections.abc import Sequence

_PATTERNS = """
    spec.id spec.phase specmeter.* error.type error_class error_type event.name event.kind
    event.timestamp

    user.id user.name user.email user.account_uuid user.account_id enduser.id organization.id
    installation.id session.id conversation.id service.name service.version deployment.environment
    deployment.environment.name app.version vcs.repository.name vcs.ref.head.name

    gen_ai.operation.name gen_ai.provider.name gen_ai.system gen_ai.conversation.id
    gen_ai.agent.name gen_ai.agent.id gen_ai.agent.version gen_ai.agent.call.id gen_ai.workflow.name
    gen_ai.request.model gen_ai.request.reasoning.level gen_ai.request.reasoning_effort
    gen_ai.response.id gen_ai.response.model gen_ai.response.finish_reason
    gen_ai.response.finish_reasons gen_ai.output.type gen_ai.token.type gen_ai.token.modality
    gen_ai.tool.name gen_ai.tool.type gen_ai.tool.call.id gen_ai.tool.call_id gen_ai.prompt.name
    gen_ai.evaluation.name gen_ai.evaluation.score.label
    *.service_tier *.inference_geo *.speed *.stop_reason

    anthropic.request.id anthropic.provider anthropic.beta anthropic.organization.id
    anthropic.workspace.id anthropic.mcp.server.name openai.api.type

    mcp.method.name mcp.protocol.version mcp.session.id jsonrpc.request.id rpc.system rpc.method
    rpc.status_code rpc.response.status_code network.transport server.address http.method
    http.request.method http.route

    openinference.span.kind llm.system llm.provider llm.model_name llm.request.model_name
    llm.response.model_name llm.request.type llm.finish_reason embedding.model_name tool.name
    traceloop.span.kind traceloop.entity.name ai.operationId ai.model.id ai.model.provider
    ai.response.id ai.response.model ai.response.finishReason ai.telemetry.functionId
    ai.toolCall.name ai.toolCall.id pydantic_ai.root_conversation_id
    langsmith.metadata.lc_agent_name

    model canonical_model effort model_reasoning_effort reasoning_effort speed stop_reason
    request_id prompt.id prompt_id query_source query_source_safe cache_outcome cache_ttl
    agent.name agent_name agent_id agent_type parent_agent_id subagent_type skill.name
    tool_name tool_type tool_source tool_namespace tool_use_id call_id function_name
    mcp_server mcp_server.name mcp_server_name mcp_tool.name success decision permission_mode
    approval_policy approval_mode sandbox_policy auth_type originator terminal.type token_type
    hook_event span.type turn.id turn_id sender_thread_id receiver_thread_id
"""

# Some emitters send counts as text. Under these names, text that is a number is a number.
_COUNTS = re.compile(r"(?i)(_ms|_bytes|_length|_chars|_count|tokens|_usd|status_code)$")
_LONGEST_LABEL, _MOST_WORDS = 128, 4
_SECRET_KEY = re.compile(
    r"(?i)(secret|passw(or)?d|pwd|(?<![a-z])pin|(api|access|private).?key|(auth|access).?token)$"
)
# A resource's other attributes are kept too, but only those that look like labels.
_DOUBTFUL_KEY = re.compile(
    r"(?i)^process\.|secret|passw|pwd|credential|auth(?!or(?!iz))|header|cookie|token|jwt|bearer"
    r"|key(?![a-z])|webhook|dsn|connection.?string|command|cmd|args|prompt|instruction|message"
)
_DOUBTFUL_VALUE = re.compile(
    r'[="\n]|(\s+\S+){8}|(?i:^(bearer|basic) )'
    r"|\b([spr]k[-_]|gh[opsur]_|github_pat_|glpat-|hf_|xox\w-|AKIA|ASIA|AIza|eyJ)[\w-]*\w{16}"
)
# For `re` and RE2 alike: a URL's login, whose password may hold anything but is no port, or a
# parameter named like a secret; and what is left of either.
URL_SECRET = (
    r"(://)(?:[^/\s?#:@]*:\d*[^\d\s/?#@][^\s@]{0,256}@)?(?:[^/\s?#]*@)?"
    r'|(?i:([?&#][\w.-]{0,32}(?:key|token|secret|passw|pwd|sig|auth)[\w.-]{0,32}=))[^\s&#"]*'
)
URL_REST = r"\1\2"


def is_kept(key: str, extra: Sequence[str] = ()) -> bool:
    """Whether text under `key` is kept. `extra` holds the user's own patterns."""
    return _matcher(tuple(extra)).match(key) is not None and not is_secret(key, extra)


def is_secret(key: str, extra: Sequence[str] = ()) -> bool:
    """Whether even a number under `key` is dropped. Only `extra` that spells it out keeps it."""
    return _SECRET_KEY.search(key) is not None and key not in extra


def is_count(key: str) -> bool:
    """Whether digits under `key` are a count rather than something that a person wrote."""
    return _COUNTS.search(key) is not None


def is_kept_on_resource(key: str, text: str, extra: Sequence[str] = ()) -> bool:
    """Whether `text`, which `bare` has seen, describes the sender and is no command or secret."""
    return is_kept(key, extra) or not (
        is_secret(key) or _DOUBTFUL_KEY.search(key) or _DOUBTFUL_VALUE.search(text)
    )


def bare(text: str) -> str:
    """`text` less the secrets in its URLs."""
    return re.sub(URL_SECRET, URL_REST, text) if "://" in text else text


def label(name: str) -> str:
    """The name of a span, event or error, less any task, message or query that it quotes."""
    head = re.split(r"[?#=\"'\n]|: ", bare(name)[:_LONGEST_LABEL], maxsplit=1)[0]
    words = head.split()
    if len(words) <= _MOST_WORDS:
        return head
    return words[0]


@functools.cache
def _matcher(extra: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(p) for p in [*_PATTERNS.split(), *extra]))
