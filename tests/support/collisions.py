"""Records drawn from small pools of ids, counts and times, to collide as no sender would plan."""

from specmeter.instrumentation import names
from tests.support import telemetry
from tests.support.telemetry import CLAUDE_CODE, SONNET, event, point, span


def records(chance, worlds=60):
    return [r for world in range(worlds) for r in _draw(chance, chance.randint(5, 40), world)]


def _draw(chance, count, world):
    """`count` records. Those of different worlds have little in common."""
    pick = chance.choice

    def some(prefix, many, absent=0):
        return pick([*(f"{prefix}{world}-{n}" for n in range(many)), *[None] * absent])

    def counts():
        input = pick([100, 200, 300]) + 1000 * world
        return telemetry.usage(input, pick([5, 10]), read=pick([None, 50]), id=some("msg", 5, 5))

    def sender():
        resource = {"service.instance.id": some("p", 2, 1), "spec.id": some("SPEC-R", 1, 2)}
        return {"resource": resource, "scope": pick(["acme", "com.anthropic.sdk.python"])}

    def moment():
        return chance.randrange(8) * pick([0.5, 1800]) - 3 + serial / 1000

    def of_a_span():
        attributes = pick(
            [
                counts(),
                counts(),
                telemetry.usage(),
                telemetry.agent(some("agent", 2), pick([None, 300])),
                telemetry.tool(pick(["read", "grep"]), some("call", 2, 2)),
                {"spec.id": some("SPEC-A", 2)},
            ]
        )
        ids = {"parent": some("s", 6, 2), "trace": some("t", 3)}
        return span(some("s", 6), attributes, at=moment(), **ids, **sender())

    def of_a_log():
        under = {"under": some("s", 6, 3), "trace": some("t", 3)}
        return event("details", counts(), at=moment(), **under, **sender())

    def of_claude_code():
        attributes = {
            "session.id": some("c", 2),
            "request_id": some("req", 4, 3),
            "model": SONNET,
            "input_tokens": pick([100, 200]) + 1000 * world,
            "output_tokens": pick([5, 10]),
            "agent_id": some("a", 2, 3),
            "tool_name": "Read",
            "tool_use_id": some("call", 2, 2),
        }
        return event(
            pick(["api_request", "tool_result"]), attributes, at=moment(), scope=CLAUDE_CODE
        )

    def of_codex():
        name, attributes = pick(
            [
                (
                    "codex.sse_event",
                    {"input_token_count": 100 + 1000 * world, "output_token_count": 5},
                ),
                (
                    "codex.agent_communication",
                    {"kind": "spawn", "receiver_thread_id": some("x", 4)},
                ),
                (
                    "codex.tool_result",
                    {
                        "tool_name": "spawn_agent",
                        "arguments": f'{{"agent_type": "{some("r", 3)}"}}',
                    },
                ),
            ]
        )
        return event(
            name, attributes | {"conversation.id": some("x", 4)}, at=moment(), scope="codex"
        )

    def of_a_transcript():
        product, conversation = pick([("claude-code", some("c", 2)), ("codex", some("x", 4))])
        thread = some("a", 2) if product == "claude-code" else some("x", 4)
        name, attributes = pick(
            [
                (names.CALL_EVENT, counts() | {names.REQUEST_ID: some("req", 4, 3)}),
                (names.TOOL_EVENT, telemetry.tool("Read", some("call", 2))),
                (names.CONTEXT_EVENT, {names.BRANCH: pick(["main", "SPEC-B-001", "SPEC-B-002"])}),
                (names.PROMPT_EVENT, {names.PROMPT_SPEC_ID: pick(["SPEC-P-001", "SPEC-P-002"])}),
                (names.THREAD_EVENT, {names.THREAD_ID: thread, names.AGENT_NAME: some("r", 3)}),
            ]
        )
        scope = f"{names.TRANSCRIPT_SCOPE}.{product}"
        return event(
            name, attributes | {names.CONVERSATION_ID: conversation}, at=moment(), scope=scope
        )

    def of_a_metric():
        name, attributes, options = pick(
            [
                ("gen_ai.client.token.usage", {}, sender() | {"samples": chance.randint(1, 9)}),
                (
                    "claude_code.token.usage",
                    {"session.id": some("c", 2, 1), "type": "output"},
                    {"scope": CLAUDE_CODE},
                ),
                (
                    names.SESSION_TOKENS_METRIC,
                    {names.CONVERSATION_ID: some("c", 2)},
                    {"scope": f"{names.TRANSCRIPT_SCOPE}.claude-code", "temporality": 2},
                ),
            ]
        )
        attributes |= {names.TOKEN_TYPE: pick(["input", "output"]), names.REQUEST_MODEL: SONNET}
        options = {"temporality": pick([1, 2]), "start": -1 - world - pick([0, 0.5]), **options}
        return point(name, attributes, chance.randrange(9000), at=moment(), **options)

    makers = [of_a_span] * 3 + [of_a_log, of_claude_code, of_codex, of_a_metric]
    makers += [of_a_transcript] * 2
    for serial in range(count):  # noqa: B007 (`moment` reads it)
        yield pick(makers)()
