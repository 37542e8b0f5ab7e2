"""`evaluation`, `guardrail` and `destructive`: what was judged, stopped or risked."""

from collections.abc import Mapping
from typing import Literal, get_args

from opentelemetry import trace

from specmeter.instrumentation import names
from specmeter.instrumentation.tracing import spans

Gate = Literal["input", "output", "permission", "limit"]
Decision = Literal["allow", "block", "modify"]


def evaluation(
    name: str,
    *,
    passed: bool | None = None,
    score: float | None = None,
    response_id: str | None = None,
    conversation: str | None = None,
) -> None:
    """A grader's result for one response, for a conversation, or else for the enclosing run."""
    attributes = {
        names.EVALUATION_NAME: name,
        names.EVALUATION_LABEL: None if passed is None else "pass" if passed else "fail",
        names.EVALUATION_SCORE: score,
        names.RESPONSE_ID: response_id,
        names.CONVERSATION_ID: conversation,
    }
    _note(names.EVALUATION_EVENT, attributes)


def guardrail(
    name: str,
    *,
    gate: Gate,
    decision: Decision,
    owasp: int | None = None,
    by_person: bool = False,
    tool: str | None = None,
    call_id: str | None = None,
) -> None:
    """A guardrail's decision. `owasp` is its class, 1 to 10; `tool` or `call_id` its subject."""
    for given, known in ((gate, get_args(Gate)), (decision, get_args(Decision))):
        if given not in known:
            spans.warn_once(f"guardrail() got {given!r}; reports know only {', '.join(known)}")
    attributes = {
        names.GUARDRAIL_NAME: name,
        names.GUARDRAIL_GATE: gate,
        names.GUARDRAIL_DECISION: decision,
        names.GUARDRAIL_DECIDER: "person" if by_person else "rule",
        names.GUARDRAIL_OWASP: f"LLM{owasp:0>2}" if owasp else None,
        names.TOOL_NAME: tool,
        names.TOOL_CALL_ID: call_id,
    }
    _note(f"guardrail {name}", {names.OPERATION: "guardrail", **attributes})


def destructive(hazard: str) -> None:
    """Inside a `tool` block: this call cannot be undone. `hazard` says how, as in `drop table`."""
    trace.get_current_span().set_attribute(names.TOOL_HAZARD, hazard)


def _note(name: str, attributes: Mapping[str, object]) -> None:
    # Only spans are exported, so an event is a span that takes no time.
    now = spans.source.clock()
    spans.end(spans.start(name, attributes, at=now), at=now)
