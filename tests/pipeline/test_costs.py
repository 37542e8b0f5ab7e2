"""Known ways to get a cost wrong, each from the wire to the dollar. Sonnet 5 unless named."""

from decimal import Decimal

import pytest

from specmeter.instrumentation import names
from tests.support.telemetry import (
    CLAUDE_CODE,
    CUMULATIVE,
    SONNET,
    agent,
    event,
    point,
    span,
    usage,
)

TRANSCRIPT = f"{names.TRANSCRIPT_SCOPE}.claude-code"
SEARCHES = "anthropic.usage.server_tool_use.web_search_requests"
GPT = usage(100_000, 0, model="gpt-5.4")


def call(attributes, **sender):
    return [span("call", attributes, **sender)]


def row(output):
    attributes = usage(0, output, id="msg_1") | {names.CONVERSATION_ID: "s"}
    return event(names.CALL_EVENT, attributes, scope=TRANSCRIPT)


def running(value, at):
    attributes = {"type": "output", "model": SONNET}
    options = {"at": at, "temporality": CUMULATIVE, "scope": CLAUDE_CODE}
    return point("claude_code.token.usage", attributes, value, **options)


GEMINI_RESPONSE = {
    "session.id": "s",
    "model": "gemini-3.5-flash",
    "input_token_count": 0,
    "output_token_count": 1000,
    "thoughts_token_count": 9000,
}

CASES = {
    "cached tokens are not also input": (call(usage(100_000, 0, read=90_000)), "0.038"),
    "cached tokens under another name are not free": (
        call(usage(100_000, 0) | {"gen_ai.usage.input_cached_tokens": 90_000}),
        "0.038",
    ),
    "one-hour writes": (
        call(usage(100_000, 0, write=100_000) | {names.CACHE_WRITE_LONG_TOKENS: 100_000}),
        "0.40",
    ),
    "Gemini's thinking": (
        [event("gemini_cli.api_response", GEMINI_RESPONSE, scope="gemini-cli")],
        "0.09",
    ),
    "a parent repeats its children": (
        [
            span("a", usage(50_000, 0), parent="run"),
            span("b", usage(100_000, 0), parent="run"),
            span("run", agent("lead", 150_000, 0)),
        ],
        "0.30",
    ),
    "a call without an id is logged three times": (
        [event("details", usage(25_000, 0))] * 3,
        "0.05",
    ),
    "a partial record comes first": ([row(3), row(2000)], "0.02"),
    "running totals": ([running(5, at=1), running(400, at=2)], "0.004"),
    "the client hangs up": (call(usage(50_000, 1000), error=True), "0.11"),
    "compaction is reported apart": (
        call(
            usage(20_000, 1000)
            | {
                "anthropic.usage.compaction.input_tokens": 150_000,
                "anthropic.usage.compaction.output_tokens": 3000,
            }
        ),
        "0.38",
    ),
    "a cliff is not marginal": (call(usage(300_000, 0, model="gpt-5.4")), "1.50"),
    "flex": (call(GPT | {"openai.response.service_tier": "flex"}), "0.125"),
    "batch, under any scope": (
        call(usage(100_000, 0) | {"anthropic.response.service_tier": "batch"}),
        "0.10",
    ),
    "the tier served beats the tier asked for": (
        call(
            GPT
            | {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"}
        ),
        "0.25",
    ),
    "a Bedrock region": (call(usage(100_000, 0, model="us.anthropic.claude-sonnet-4-6")), "0.33"),
    "searches": (call(usage(1000, 0) | {SEARCHES: 3}), "0.032"),
    "a cancelled price rise": (call(usage(100_000, 0)), "0.20"),
    "GLM behind an Anthropic-shaped API": (
        call(usage(100_000, 0, model="glm-5.3") | {"gen_ai.provider.name": "anthropic"}),
        "0.14",
    ),
    "the model that answered, not the router's guess": (
        call(
            usage(100_000, 0, model="claude-opus-4-6") | {names.RESPONSE_MODEL: "claude-sonnet-4-6"}
        ),
        "0.30",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cost_is_right(warehouse, case):
    requests, cost = CASES[case]

    warehouse.load(*requests)

    assert warehouse.value("select sum(cost_usd) from spec_usage") == Decimal(cost)


def test_an_unknown_model_is_visible_until_a_rule_prices_its_past(warehouse):
    warehouse.load(span("call", usage(1_000_000, 0, model="acme-large")))
    summary = "select cost_usd, unpriced_calls, unpriced_tokens from spec_usage"
    assert warehouse.rows(summary) == [(None, 1, 1_000_000)]

    warehouse.configure('[[price]]\nmodel = "acme-*"\ninput = 0.25\noutput = 1')

    assert warehouse.rows(summary) == [(Decimal("0.25"), 0, 0)]


def test_the_host_tells_who_sells_the_call(warehouse):
    sent = GPT | {"gen_ai.provider.name": "openai", "server.address": "acme.openai.azure.com"}

    assert warehouse.load(*call(sent)).rows("select provider from calls") == [("azure",)]
