"""One call, many reports; and many calls that only look like one."""

import pytest

from tests.support.telemetry import CLAUDE_CODE, CLIENT, SERVER, agent, event, span, tool, usage

SDK = "com.anthropic.sdk.python"
LONG_WRITES = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
COUNTS = "uncached_input_tokens, cache_read_tokens, cache_write_tokens, output_tokens"


def plain(*pairs):
    return [(input, 0, 0, output) for input, output in pairs]


def claude_request(**attributes):
    counts = {"input_tokens": 10, "output_tokens": 5, "model": "claude-sonnet-5"}
    return counts | {"session.id": "s", **attributes}


# Name -> the reports, and the calls that were really made.
STORIES = {
    "an agent span repeats its children": (
        [
            span("a", usage(100, 10), parent="run"),
            span("b", usage(200, 20), parent="run"),
            span("run", agent("lead", 300, 30)),
        ],
        plain((100, 10), (200, 20)),
    ),
    "an agent span accumulates earlier runs": (
        [
            span("a", usage(100, 10), parent="one"),
            span("one", agent("lead", 100, 10)),
            span("b", usage(200, 20), parent="two", trace="u", at=5),
            span("two", agent("lead", 300, 30), trace="u", at=5),
        ],
        plain((100, 10), (200, 20)),
    ),
    "an agent span includes a subagent behind a tool": (
        [
            span("run", agent("lead", 100, 10)),
            span("ask", tool("ask"), parent="run"),
            span("sub", agent("helper", 100, 10), parent="ask"),
            span("a", usage(100, 10), parent="sub"),
        ],
        plain((100, 10)),
    ),
    "a remote agent's total is all there is": ([span("run", agent("far", 70, 7))], plain((70, 7))),
    "three layers report one call, with ids of their own or none": (
        [
            span("framework", usage(100, 10, id="run-1"), scope="framework"),
            span("library", usage(100, 10), parent="framework", scope="library"),
            span("sdk", usage(100, 10, id="msg_1"), parent="library", scope=SDK),
        ],
        plain((100, 10)),
    ),
    "a chat span adds up a loop of calls under the last one's id": (
        [
            span("loop", usage(300, 30, id="msg_2"), scope="framework"),
            span("a", usage(100, 10, id="msg_1"), parent="loop", scope=SDK),
            span("b", usage(200, 20, id="msg_2"), parent="loop", scope=SDK),
        ],
        plain((100, 10), (200, 20)),
    ),
    "a call has another model's call beneath it": (
        [
            span("chat", usage(9000, 90)),
            span("guard", usage(100, 1, model="claude-haiku-4-5"), parent="chat"),
        ],
        plain((100, 1), (9000, 90)),
    ),
    "a tool under a call makes an equal call": (
        [
            span("outer", usage(100, 10, id="msg_1")),
            span("tool", tool("ask"), parent="outer"),
            span("inner", usage(100, 10, id="msg_2"), parent="tool"),
        ],
        plain((100, 10), (100, 10)),
    ),
    "only the outer layer saw the usage": (
        [span("outer", usage(100, 10)), span("inner", usage(), parent="outer", scope=SDK)],
        plain((100, 10)),
    ),
    "two libraries, two traces, and one lacks the id": (
        [
            span("a", usage(100, 10), scope="library"),
            span("b", usage(100, 10, id="msg_1"), trace="u", at=0.1, lasts=0.8, scope=SDK),
        ],
        plain((100, 10)),
    ),
    "two libraries end a call either side of a minute": (
        [
            span("a", usage(100, 10), at=58, lasts=2.002, scope="library"),
            span("b", usage(100, 10, id="msg_1"), trace="u", at=58, lasts=1.999, scope=SDK),
        ],
        plain((100, 10)),
    ),
    "two emitters share an id and a count, a day apart": (
        [
            span("a", usage(100, 10, id="None")),
            span("b", usage(100, 70, id="None"), trace="u", at=86400, scope=SDK),
        ],
        plain((100, 10), (100, 70)),
    ),
    "an agent's calls are beside it": (
        [
            span("run", agent("lead", 300, 30), lasts=9),
            span("a", usage(100, 10)),
            span("b", usage(200, 20), at=2),
        ],
        plain((100, 10), (200, 20)),
    ),
    "only an embedding is itemised under an agent": (
        [
            span("run", agent("lead", 5000, 500)),
            span("a", usage(20) | {"gen_ai.operation.name": "embeddings"}, parent="run"),
        ],
        plain((20, 0), (5000, 500)),
    ),
    "names that only look like counts": (
        [
            span(
                "a",
                usage(1000, 50)
                | {"gen_ai.usage.cache_hit": True, "gen_ai.usage.cached_tokens": 0}
                | {"gen_ai.usage.cache_read_input_tokens": 800},
            )
        ],
        [(200, 800, 0, 50)],
    ),
    "two libraries make equal calls one after the other": (
        [
            span("a", usage(100, 10), scope="library"),
            span("b", usage(100, 10, id="msg_1"), at=1, scope=SDK),
        ],
        plain((100, 10), (100, 10)),
    ),
    "equal calls run side by side without ids": (
        [span("a", usage(100, 10)), span("b", usage(100, 10)), span("c", usage(100, 10, id="x"))],
        plain((100, 10), (100, 10), (100, 10)),
    ),
    "a gateway gives every call one id": (
        [
            span("a", usage(100, 10, id="same")),
            span("b", usage(200, 20, id="same"), trace="u"),
            span("c", usage(100, 10, id="same"), trace="v", at=2),
        ],
        plain((100, 10), (100, 10), (200, 20)),
    ),
    "a gateway reuses an id, and each call is logged too": (
        [
            span("a", usage(100, 10, id="same")),
            event("details", usage(100, 10, id="same"), at=1),
            span("b", usage(200, 20, id="same"), trace="u", at=2),
            event("details", usage(200, 20, id="same"), at=3),
        ],
        plain((100, 10), (200, 20)),
    ),
    "a gateway reuses an id across emitters": (
        [
            span("a", usage(100, 10, id="same")),
            span("b", usage(200, 20, id="same"), trace="u", at=60, scope=SDK),
        ],
        plain((100, 10), (200, 20)),
    ),
    "a report arrives a month after its twin": (
        [
            span("a", usage(100, 10, id="msg_1")),
            span(
                "b",
                usage(100, 10, id="msg_1") | {"gen_ai.operation.name": "fetch_response"},
                trace="u",
                at=30 * 86400,
            ),
        ],
        plain((100, 10)),
    ),
    "seeded processes make the same span ids": (
        [span("a", usage(100, 10)), span("a", usage(200, 20), at=60)],
        plain((100, 10), (200, 20)),
    ),
    "spans are each other's parents": (
        [
            span("a", usage(100, 10), parent="b"),
            span("b", {}, parent="c"),
            span("c", {}, parent="b"),
        ],
        plain((100, 10)),
    ),
    "a conversation has twin requests, and one's span is lost": (
        [
            event("api_request", claude_request(request_id="r1"), scope=CLAUDE_CODE),
            event("api_request", claude_request(request_id="r2"), at=1, scope=CLAUDE_CODE),
            span(
                "claude_code.llm_request",
                claude_request(request_id="r2", **{"gen_ai.response.id": "msg_2"}),
                scope=CLAUDE_CODE,
            ),
        ],
        plain((10, 5), (10, 5)),
    ),
    "counts come as text and as floats": ([span("a", usage("100", 10.0))], plain((100, 10))),
    "a total shows that the cache is outside the input": (
        [span("a", usage(1000, 50, read=300) | {"gen_ai.usage.total_tokens": 1350})],
        [(1000, 300, 0, 50)],
    ),
    "Anthropic's own names hold more cache than input": (
        [span("a", usage(10, 50) | {"gen_ai.usage.cache_read_input_tokens": 300})],
        [(10, 300, 0, 50)],
    ),
    "a call has no usage": ([span("a", usage())], [(None, None, None, None)]),
    "a call has only zeros": ([span("a", usage(0, 0))], [(None, None, None, None)]),
    "a call failed": ([span("a", usage(), error=True)], []),
}


@pytest.mark.parametrize("story", STORIES)
def test_calls_are_counted_once(warehouse, story):
    reports, calls = STORIES[story]

    warehouse.load(*reports[1::2]).load(*reports[::2])

    assert warehouse.rows(f"select {COUNTS} from calls order by all") == calls


def test_cache_counts_are_found_under_any_spelling(warehouse):
    spellings = [
        ("gen_ai.usage.cached_tokens", "gen_ai.usage.cache_write_tokens"),
        ("gen_ai.usage.input_tokens.cached", "gen_ai.usage.input_tokens.cache_write"),
        ("llm.usage.cacheReadInputTokens", "llm.usage.cacheCreationInputTokens"),
        ("gen_ai.usage.prompt_cache_hit_tokens", "gen_ai.usage.details.cache_write_tokens"),
        ("anthropic.usage.cache_read_input_tokens", "anthropic.usage.cache_creation_input_tokens"),
    ]
    decoys = {"gen_ai.usage.audio.cache_read.input_tokens": 7, "gen_ai.usage.uncached_tokens": 9}

    warehouse.load(
        *(
            span(read, usage(1000, 50) | decoys | {read: 600, write: 300})
            for read, write in spellings
        )
    )

    assert warehouse.rows(f"select {COUNTS} from calls") == [(100, 600, 300, 50)] * len(spellings)


def test_a_call_takes_the_best_of_each_field_whatever_arrives_first(warehouse):
    streamed = usage(1000, 53, write=800, id="msg_1") | {"gen_ai.agent.name": "lead"}
    warehouse.load(span("a", streamed, scope="opentelemetry.instrumentation.anthropic"))
    warehouse.load(
        span("b", usage(1000, 50, write=800, id="msg_1") | {LONG_WRITES: 500}, scope=SDK)
    )

    assert warehouse.rows(
        "select call_id, agent, provider, output_tokens, cache_write_long_tokens from calls"
    ) == [("msg_1", "lead", "anthropic", 50, 500)]
    assert warehouse.rows("select scope, is_lead from call_reports order by scope") == [
        (SDK, True),
        ("opentelemetry.instrumentation.anthropic", False),
    ]


def test_impossible_counts_are_set_aside_with_the_reason(warehouse):
    impossible = {
        "negative": (usage(-5, 10), "negative"),
        "fraction": (usage(1.5, 10), "whole number"),
        "word": (usage("many", 10), "whole number"),
        "huge": (usage(2**62, 10), "whole number"),
        "billions": (usage(5 * 10**9, 10), "over a billion"),
        "cache": (usage(100, 10, read=101), "cached tokens exceed"),
        "long": (usage(100, 10, write=5) | {LONG_WRITES: 6}, "long-lived"),
        "thought": (usage(100, 10) | {"gen_ai.usage.reasoning_tokens": 11}, "reasoning"),
    }

    warehouse.load(span("good", usage(7, 3)), *(span(n, a) for n, (a, _) in impossible.items()))

    assert warehouse.rows(f"select {COUNTS} from usage") == plain((7, 3))
    reasons = dict(warehouse.rows("select name, reason from set_aside"))
    assert reasons.keys() == impossible.keys()
    assert all(words in reasons[name] for name, (_, words) in impossible.items())


def test_a_dialect_rule_corrects_the_past(warehouse):
    warehouse.load(span("a", usage(100, 10, read=900)), span("b", usage(500, 10, read=200)))

    warehouse.configure('[[dialect]]\nscope = "ac*"\ncache_in_input = false')

    assert warehouse.rows(f"select {COUNTS} from usage") == [(600, 1100, 0, 20)]
    assert warehouse.rows("from set_aside") == []


def test_tool_calls_count_once(warehouse):
    mcp = {"mcp.method.name": "tools/call"}
    warehouse.load(
        span("framework", tool("tickets_lookup", "call_0")),
        span("client", mcp, parent="framework", name="tools/call lookup", kind=CLIENT, scope="mcp"),
        span("server", mcp | tool("lookup"), parent="client", kind=SERVER, error=True, scope="mcp"),
        span("next turn", tool("tickets_lookup", "call_0"), at=5),
        span("next trace", tool("tickets_lookup", "call_0"), trace="u", at=6),
        span("outer", tool("deploy"), at=7),
        span("inner", tool("build"), parent="outer", at=8),
    )

    assert warehouse.rows(
        "select tool, mcp_method, error_type from tool_calls order by started_at"
    ) == [
        ("tickets_lookup", "tools/call", "error"),
        ("tickets_lookup", None, None),
        ("tickets_lookup", None, None),
        ("deploy", None, None),
        ("build", None, None),
    ]
