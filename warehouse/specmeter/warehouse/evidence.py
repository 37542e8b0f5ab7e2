"""What senders said, less their content: one row a span, log record or metric point.

Fields hold values as sent, under one name whatever the emitter called them. What they mean
(is cache inside input? is this a call?) is decided in SQL, so a corrected rule corrects the past.
"""

from typing import NamedTuple

import pyarrow as pa

TEXT_FIELDS = (
    *("spec_id", "resource_spec_id", "repository_spec_id", "prompt_spec_id", "phase"),
    *("agent", "resource_agent", "agent_version", "entity"),
    # A subagent that the record starts: one whose spans lie beneath it, or one that runs apart.
    *("child_agent", "spawned_agent", "spawned_thread_id"),
    *("conversation_id", "thread_id", "purpose"),
    *("user_name", "user_id", "repository", "branch", "worktree", "service", "instance"),
    *("operation", "error_type", "provider", "request_model", "response_model"),
    *("request_id", "response_id", "effort", "requested_tier", "served_tier", "speed"),
    *("inference_geo", "server_address", "tools_hash", "tools_sorted_hash", "system_hash"),
    *("tool", "tool_call_id", "arguments_hash", "token_type"),
    *("mcp_server", "mcp_method", "mcp_protocol_version", "mcp_session_id"),
    *("loaded_servers", "hazard", "evaluation_name", "evaluation_label", "evaluation_score"),
    *("guardrail", "gate", "decision", "decider", "owasp_class"),
)
COUNT_FIELDS = (
    *("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_long_tokens"),
    *("output_tokens", "reasoning_tokens", "total_tokens", "audio_tokens", "web_search_requests"),
    # Billed with the call, but outside the counts above.
    *("tool_prompt_tokens", "compaction_input_tokens", "compaction_output_tokens"),
    *("duration_ms", "tools_count", "tools_size", "system_size", "arguments_size", "result_size"),
    *("result_tokens", "original_tokens", "overhead_tokens"),
)
FLAG_FIELDS = ("is_success", "is_copy", "is_unbilled", "has_api_names")

# Stands for a count that was sent as anything but a whole number of a sane size.
NOT_A_COUNT = -1

SCHEMA = pa.schema(
    {
        "seq": pa.int64(),  # Order of arrival. It joins files; no result depends on it.
        "signal": pa.string(),  # span, event, metric, or unreadable
        "record_id": pa.binary(),  # A digest of an event or point; spans have their own ids.
        "trace_id": pa.binary(),
        "span_id": pa.binary(),
        "parent_span_id": pa.binary(),
        "scope": pa.string(),
        "name": pa.string(),
        "span_kind": pa.int32(),
        "severity": pa.int32(),
        "started_at": pa.timestamp("us"),
        "ended_at": pa.timestamp("us"),
        "is_error": pa.bool_(),
        "stream_id": pa.binary(),
        "unit": pa.string(),
        "temporality": pa.int32(),
        "value": pa.float64(),
        "sample_count": pa.uint64(),
        **dict.fromkeys(TEXT_FIELDS, pa.string()),
        **dict.fromkeys(COUNT_FIELDS, pa.int64()),
        **dict.fromkeys(FLAG_FIELDS, pa.bool_()),
        "resource": pa.dictionary(pa.int32(), pa.string()),  # JSON
        "attributes": pa.map_(pa.string(), pa.string()),  # Those that no field took.
    }
)
# No model reads the other two.
FIELD_COLUMNS = [name for name in SCHEMA.names if name not in ("resource", "attributes")]


def table(columns: dict[str, pa.Array], length: int) -> pa.Table:
    """Evidence with the given columns, and NULL in all the others."""
    nulls = {kind: pa.nulls(length, kind) for kind in set(SCHEMA.types)}
    return pa.table([columns.get(field.name, nulls[field.type]) for field in SCHEMA], SCHEMA)


class Habits(NamedTuple):
    """How an emitter counts. The defaults are the conventions'."""

    # The name of a coding agent. Its main thread is agent `main`, and its records can be told
    # apart by conversation even where they carry no id.
    product: str | None = None
    # When reports of one call disagree, the higher rank wins.
    rank: int = 50
    cache_in_input: bool = True
    reasoning_in_output: bool = True
    # A successful span without usage is no call: it is half of a stream, or a step before one.
    calls_have_usage: bool = False
    # Its token metrics count some calls twice, so they serve only when no calls are itemised.
    overstates_totals: bool = False
    # Its spans learn their conversation from an ancestor, so reports are matched by counts.
    matches_by_counts: bool = False
    # Some of its records say that a tool is an MCP tool, but not which.
    hides_mcp_names: bool = False
    # Its events bear the time at which the work began, and that time identifies a call.
    is_transcript: bool = False


class Role(NamedTuple):
    """What an operation, or one coding agent's span or event name, stands for."""

    product: str | None
    word: str
    role: str  # call, failure, repeat, tool, agent, context, thread, spawn or none


class TokenType(NamedTuple):
    """How one series of a token metric adds to, or takes from, one kind of token."""

    source: str  # Metrics that together describe the same usage once.
    metric: str
    token_type: str
    kind: str
    sign: int = 1
    # Its histogram has one sample for each call.
    counts_calls: bool = False
    # A forked conversation's series starts from its parent's value.
    is_inherited: bool = False
