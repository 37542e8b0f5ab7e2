"""What the diet kept out of a context, as the attributes of one tool call."""

import os
lazy from urllib.parse import unquote

from specmeter.instrumentation import checkout, estimates, names
from specmeter.instrumentation.budgets.claude_code import VARIABLES

TOOL = "diet"
# Claude Code cuts long output itself, so the diet gets no credit for what lies beyond these.
_SHOWN_WHOLE, _SHOWN_AS_PREVIEW, _SHOWN_ON_FAILURE = 30_000, 2_048, 10_000
_HANDED_DOWN = (names.SPEC_ID, names.SPEC_PHASE, names.AGENT_NAME, names.CONVERSATION_ID)


def shown_by_claude_code(size: int, *, has_failed: bool) -> int:
    """How much of `size` bytes of output Claude Code would have put into the context."""
    if has_failed:
        return min(size, _SHOWN_ON_FAILURE)
    return size if size <= _SHOWN_WHOLE else _SHOWN_AS_PREVIEW


def attributes(shown: str, original_size: int) -> dict[str, str]:
    """Both estimates are from bytes, and nothing names the command."""
    return {
        **{key: os.environ[name] for key, name in VARIABLES.items() if os.environ.get(name)},
        names.TOOL_NAME: TOOL,
        names.TOOL_CALL_ID: f"{TOOL}-{os.urandom(12).hex()}",
        names.TOOL_RESULT_TOKENS: str(estimates.tokens_of_size(len(os.fsencode(shown)))),
        names.TOOL_ORIGINAL_TOKENS: str(estimates.tokens_of_size(original_size)),
    }


def whose(cwd: str) -> dict[str, str]:
    """Where the work at `cwd` belongs, and the labels that a parent process handed down."""
    pairs = (pair.partition("=") for pair in os.getenv("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    given = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
    context = checkout.describe(cwd, checkout.current_branch(cwd))
    place = {} if checkout.is_throwaway(context) else context
    return place | {key: given[key] for key in _HANDED_DOWN if key in given}
