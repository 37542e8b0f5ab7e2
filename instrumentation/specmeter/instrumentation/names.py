"""Names that specmeter puts on the wire. The collector reads the same constants."""

# Scopes. Transcripts and hooks append the agent: `specmeter.transcript.codex`.
SCOPE = "specmeter"
TRANSCRIPT_SCOPE = "specmeter.transcript"
HOOK_SCOPE = "specmeter.hook"

# Whose work it is.
SPEC_ID = "spec.id"
SPEC_PHASE = "spec.phase"
AGENT_NAME = "gen_ai.agent.name"
AGENT_VERSION = "gen_ai.agent.version"
CONVERSATION_ID = "gen_ai.conversation.id"
THREAD_ID = "specmeter.thread.id"
PURPOSE = "specmeter.purpose"
USER = "user.name"
REPOSITORY = "vcs.repository.name"
BRANCH = "vcs.ref.head.name"
WORKTREE = "specmeter.worktree"
# The id that a repository's own patterns found in its branch or worktree name.
REPOSITORY_SPEC_ID = "specmeter.repository.spec_id"
PROMPT_SPEC_ID = "specmeter.prompt.spec_id"

# A model call. Input includes cache reads and writes; output includes reasoning.
OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
REQUEST_ID = "specmeter.request.id"
RESPONSE_ID = "gen_ai.response.id"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
CACHE_WRITE_LONG_TOKENS = "specmeter.usage.cache_write_long.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
WEB_SEARCH_REQUESTS = "specmeter.usage.web_search_requests"
EFFORT = "gen_ai.request.reasoning.level"
REQUESTED_TIER = "specmeter.request.service_tier"
SERVED_TIER = "specmeter.response.service_tier"
SPEED = "specmeter.response.speed"
INFERENCE_GEO = "specmeter.response.inference_geo"
ERROR_TYPE = "error.type"

# What stands in for content. Sizes are in characters.
TOOLS_COUNT = "specmeter.tools.count"
TOOLS_SIZE = "specmeter.tools.size"
TOOLS_HASH = "specmeter.tools.hash"
TOOLS_SORTED_HASH = "specmeter.tools.sorted_hash"
# The MCP servers among the tools, with their definitions' size: `github=52000,tickets=900`.
TOOLS_SERVERS = "specmeter.tools.servers"
SYSTEM_SIZE = "specmeter.system.size"
SYSTEM_HASH = "specmeter.system.hash"
TOOL_ARGUMENTS_SIZE = "specmeter.tool.arguments.size"
TOOL_ARGUMENTS_HASH = "specmeter.tool.arguments.hash"
TOOL_RESULT_SIZE = "specmeter.tool.result.size"
# Estimated tokens of a tool's result: as returned, before shrinking, and of it what is not data.
TOOL_RESULT_TOKENS = "specmeter.tool.result.tokens"
TOOL_ORIGINAL_TOKENS = "specmeter.tool.result.original_tokens"
TOOL_OVERHEAD_TOKENS = "specmeter.tool.result.overhead_tokens"

# A tool call.
TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_HAZARD = "specmeter.tool.hazard"
MCP_SERVER = "specmeter.mcp.server"
MCP_METHOD = "mcp.method.name"
MCP_PROTOCOL_VERSION = "mcp.protocol.version"
MCP_SESSION_ID = "mcp.session.id"

# Evaluations and guardrails.
EVALUATION_EVENT = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_LABEL = "gen_ai.evaluation.score.label"
EVALUATION_SCORE = "gen_ai.evaluation.score.value"
GUARDRAIL_NAME = "specmeter.guardrail.name"
GUARDRAIL_GATE = "specmeter.guardrail.gate"
GUARDRAIL_DECISION = "specmeter.guardrail.decision"
GUARDRAIL_DECIDER = "specmeter.guardrail.decider"
GUARDRAIL_OWASP = "specmeter.guardrail.owasp"

# Events from transcripts and hooks.
CALL_EVENT = "specmeter.call"
CALL_SUMMARY_EVENT = "specmeter.call_summary"
TOOL_EVENT = "specmeter.tool"
CONTEXT_EVENT = "specmeter.context"
PROMPT_EVENT = "specmeter.prompt"
THREAD_EVENT = "specmeter.thread"
DURATION_MS = "duration_ms"
IS_COPY = "specmeter.is_copy"

# Metrics.
TOKEN_TYPE = "gen_ai.token.type"
SESSION_TOKENS_METRIC = "specmeter.session.tokens"
DROPPED_METRIC = "specmeter.telemetry.dropped"
