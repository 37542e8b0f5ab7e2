"""`record` on the real SDKs, against a server that gives set answers."""

import asyncio
import contextlib
import json
from http.server import BaseHTTPRequestHandler
from unittest import mock

import anthropic
import httpx2
import openai
import pytest
from google import genai
from opentelemetry import baggage

from specmeter.cli.demo import stand_in
from specmeter.cli.demo.provider import Provider, Reply
from specmeter.instrumentation import agent, digests, record, spec
from specmeter.instrumentation.tracing import labels
from tests.support import emitted, loopback

COUNTS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "specmeter.usage.cache_write_long.input_tokens",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.reasoning.output_tokens",
)
HELLO = [{"role": "user", "content": "PRIVATE."}]
# 2,000 tokens of system prompt, 2 of message and 5 for the effort, all written for an hour.
ASK = {
    "model": "claude-sonnet-5",
    "max_tokens": 99,
    "system": "PRIVATE." * 1000,
    "messages": HELLO,
    "output_config": {"effort": "high"},
    "cache_control": {"type": "ephemeral", "ttl": "1h"},
}


@pytest.fixture
def wire():
    with emitted.exporting() as wire:
        yield wire
        assert b"PRIVATE" not in wire.bytes()


@pytest.fixture
def claude(wire):
    reply = Reply([{"type": "text", "text": "PRIVATE answer"}], 50, 20)
    with stand_in.serving(Provider("t"), lambda _: reply) as url:
        yield {
            "base_url": url,
            "api_key": "x",
            "open_telemetry": {"tracer_provider": wire.provider},
        }


@contextlib.contextmanager
def answering(body, status=200):
    """A list is sent as a stream of events."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            streams = isinstance(body, list)
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
            self.end_headers()
            text = "".join(f"data: {json.dumps(e)}\n\n" for e in body) if streams else None
            self.wfile.write((text or json.dumps(body)).encode())

    with loopback.serving(Handler) as url:
        yield url


@pytest.mark.parametrize("wrap", [record, lambda method: method])
def test_the_provider_does_not_learn_the_spec_or_the_agent(wire, wrap):
    sent = []

    def answer(request):
        sent.append(request.headers)
        return httpx2.Response(200, json=emitted.message())

    client = anthropic.Anthropic(
        base_url="http://127.0.0.1",
        api_key="x",
        http_client=httpx2.Client(transport=httpx2.MockTransport(answer)),
        open_telemetry={"tracer_provider": wire.provider},
    )
    with spec("SPEC-A-001"), agent("a"), labels.attached(baggage.set_baggage("own", "1")):
        wrap(client.messages.create)(**ASK)
    assert [headers["baggage"] for headers in sent] == ["own=1"]


def counts(span):
    return tuple(span.facts.get(key) for key in COUNTS)


def helper(manager):
    with manager as stream:
        assert "".join(stream.text_stream) == "PRIVATE answer"


async def async_helper(messages):
    async with record(messages.stream)(**ASK) as stream:
        assert (await stream.get_final_message()).usage.output_tokens == 50


async def async_events(messages):
    async for _ in await record(messages.create(**ASK, stream=True), request=ASK):
        pass


async def async_method(messages):
    await record(messages.create)(**ASK)


WAYS = {
    "method": lambda messages: record(messages.create)(**ASK),
    "response": lambda messages: record(messages.create(**ASK), request=ASK),
    "events": lambda messages: list(record(messages.create)(**ASK, stream=True)),
    "helper": lambda messages: helper(record(messages.stream)(**ASK)),
    "manager": lambda messages: helper(record(messages.stream(**ASK), request=ASK)),
    "async helper": async_helper,
    "async events": async_events,
    "async method": async_method,
}


@pytest.mark.parametrize("way", WAYS)
def test_anthropic(wire, claude, way):
    async def asynchronously():
        async with anthropic.AsyncAnthropic(**claude) as client:
            await WAYS[way](client.messages)

    with spec("SPEC-A-001"):
        if way.startswith("async"):
            asyncio.run(asynchronously())
        else:
            WAYS[way](anthropic.Anthropic(**claude).messages)

    ours, theirs = wire.one("chat claude-sonnet-5"), wire.one("anthropic.messages.create")
    assert counts(ours) == (2007, 0, 2007, 2007, 50, 20)
    assert ours.facts["gen_ai.response.id"] == theirs.facts["gen_ai.response.id"]
    assert ours.facts["spec.id"] == theirs.facts["spec.id"] == "SPEC-A-001"
    assert ours.facts["gen_ai.request.reasoning.level"] == "high"
    assert ours.facts["specmeter.response.service_tier"] == "standard"
    assert ours.facts["specmeter.system.size"] == 8000
    assert (theirs.raw.parent_span_id == ours.raw.span_id) == (way != "response")
    totals = wire.points("gen_ai.client.token.usage")
    assert sorted(point.raw.sum for point in totals) == [50, 2007]
    assert totals[0].resource == ours.resource
    streams = "method" not in way and way != "response"
    assert len(wire.points("gen_ai.client.operation.time_to_first_chunk")) == streams


@pytest.mark.parametrize("ending", ["closed", "dropped", "open at exit"])
def test_a_stream_left_early_has_its_input_and_an_unknown_output(wire, claude, ending):
    with spec("SPEC-A-001"):
        stream = record(anthropic.Anthropic(**claude).messages.create(**ASK, stream=True))
    assert isinstance(stream, anthropic.Stream)
    next(stream)
    if ending == "closed":
        stream.close()
    elif ending == "dropped":
        del stream
    else:
        wire.telemetry.shutdown()
    assert counts(wire.one("chat")) == (2007, 0, 2007, 2007, None, None)
    assert wire.one("chat").facts["spec.id"] == "SPEC-A-001"


def test_a_failure_is_raised_and_measured_once(wire, claude):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "PRIVATE"}}
    with answering(error, 529) as url:
        client = anthropic.Anthropic(**claude | {"base_url": url}, max_retries=0)
        with pytest.raises(anthropic.APIStatusError, match="PRIVATE"):
            record(client.messages.create)(**ASK)
    failed = wire.one("chat claude-sonnet-5")
    assert (failed.facts["error.type"], failed.raw.status.code) == ("OverloadedError", 2)
    assert failed.facts["gen_ai.provider.name"] == "anthropic"
    assert counts(failed) == (None,) * 6
    assert [point.raw.count for point in wire.points("gen_ai.client.operation.duration")] == [1]


CHAT = {"id": "r1", "object": "chat.completion", "model": "gpt-6-sol", "choices": [], "created": 1}
CHAT_END = {
    "service_tier": "flex",
    "usage": {
        "prompt_tokens": 900,
        "completion_tokens": 70,
        "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200},
        "completion_tokens_details": {"reasoning_tokens": 30},
    },
}
CHUNK = CHAT | {"object": "chat.completion.chunk"}


@pytest.mark.parametrize("how", ["plain", "events", "helper"])
def test_openai_chat(wire, how):
    ask = {
        "model": "gpt-6-sol",
        "messages": [{"role": "developer", "content": "PRIVATE"}, *HELLO],
        "reasoning_effort": "low",
        "service_tier": "auto",
    }
    with answering(CHAT | CHAT_END if how == "plain" else [CHUNK, CHUNK | CHAT_END]) as url:
        completions = openai.OpenAI(base_url=url, api_key="x").chat.completions
        if how == "helper":
            with record(completions.stream)(**ask) as stream:
                stream.until_done()
        else:
            list(record(completions.create)(**ask, stream=how == "events"))
    span = wire.one("chat gpt-6-sol")
    assert counts(span) == (900, 600, 200, 0, 70, 30)
    assert span.facts.items() >= {
        ("gen_ai.response.id", "r1"),
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.request.reasoning.level", "low"),
        ("specmeter.request.service_tier", "auto"),
        ("specmeter.response.service_tier", "flex"),
        ("specmeter.system.size", 7),
    }


@pytest.mark.parametrize("how", ["plain", "events", "helper"])
def test_openai_responses(wire, how):
    opened = {"id": "r2", "object": "response", "model": "gpt-6-sol", "output": []}
    writes = {"cache_write_tokens": 200, "cache_write_tokens_details": {"ttl_12h_tokens": 150}}
    done = opened | {
        "output": [
            {"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")
        ],
        "usage": {
            "input_tokens": 900,
            "input_tokens_details": {"cached_tokens": 600, **writes},
            "output_tokens": 70,
            "output_tokens_details": {"reasoning_tokens": 30},
        },
    }
    events = [
        {"type": "response.created", "response": opened},
        {"type": "response.completed", "response": done},
    ]

    async def call(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="x") as client:
            ask = {"model": "gpt-6-sol", "input": "PRIVATE"}
            if how == "plain":
                await record(client.responses.create)(**ask)
            elif how == "events":
                async with await record(client.responses.create)(**ask, stream=True) as stream:
                    assert len([event async for event in stream]) == 2
            else:
                async with record(client.responses.stream)(**ask) as stream:
                    await stream.until_done()

    with answering(done if how == "plain" else events) as url:
        asyncio.run(call(url))
    assert counts(wire.one("chat")) == (900, 600, 200, 150, 70, 30)
    assert wire.one("chat").facts["specmeter.usage.web_search_requests"] == 1


def test_openai_embeddings(wire):
    model = "text-embedding-3-small"
    data = [{"embedding": [0.5]}]
    with answering(
        {"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": 8}}
    ) as url:
        record(openai.OpenAI(base_url=url, api_key="x").embeddings.create)(
            model=model, input="PRIVATE"
        )
    assert counts(wire.one(f"embeddings {model}")) == (8, None, None, None, 0, None)


GEMINI = {
    "responseId": "g1",
    "modelVersion": "gemini-3-flash",
    "usageMetadata": {
        "promptTokenCount": 900,
        "cachedContentTokenCount": 600,
        "candidatesTokenCount": 40,
        "thoughtsTokenCount": 30,
    },
}


@pytest.mark.parametrize("how", ["plain", "events", "json"])
def test_gemini_adds_thoughts_to_output(wire, how):
    thinking = genai.types.ThinkingConfig(thinking_level="HIGH")
    config = genai.types.GenerateContentConfig(
        system_instruction="PRIVATE", thinking_config=thinking
    )
    ask = {"model": "gemini-3-flash", "contents": "PRIVATE", "config": config}
    early = GEMINI | {"usageMetadata": {"promptTokenCount": 900}}
    with answering([early, GEMINI] if how == "events" else GEMINI) as url:
        client = genai.Client(api_key="x", vertexai=False, http_options={"base_url": url})
        if how == "plain":
            record(client.models.generate_content)(**ask)
        elif how == "events":
            list(record(client.models.generate_content_stream)(**ask))
        else:
            record(GEMINI, request=ask)
    span = wire.one("generate_content gemini-3-flash")
    assert counts(span) == (900, 600, None, None, 70, 30)
    assert span.facts.items() >= {
        ("gen_ai.provider.name", "gcp.gemini"),
        ("gen_ai.request.reasoning.level", "high"),
        ("specmeter.system.size", 7),
    }


def test_a_gemini_stream_of_two_responses_is_two_calls(wire):
    kind = genai.types.GenerateContentResponse
    list(record(kind.model_validate(GEMINI | {"responseId": n}) for n in "aab"))
    assert [span.facts["gen_ai.response.id"] for span in wire.spans()] == ["a", "b"]


@pytest.mark.parametrize(
    "odd", [None, "PRIVATE", mock.MagicMock(), {"type": "message", "usage": "PRIVATE"}]
)
def test_what_is_no_response_is_handed_back_uncounted(wire, odd):
    assert record(odd, request={"tools": [{(1,): 2}]}) is odd
    assert wire.spans() == []


def test_digests_tell_a_new_order_from_a_new_tool():
    a, b = {"name": "a"}, {"name": "b"}
    first, reordered, changed = (digests.tools(tools) for tools in ([a, b], [b, a], [a, a]))
    ordered, unordered = "specmeter.tools.hash", "specmeter.tools.sorted_hash"
    assert first[ordered] != reordered[ordered]
    assert first[unordered] == reordered[unordered] != changed[unordered]
    assert digests.tools([a, b | {"cache_control": {"type": "ephemeral"}}]) == first
    assert digests.system([{"type": "text", "text": "abc"}]) == {
        "specmeter.system.size": 3,
        "specmeter.system.hash": "ba7816bf8f01cfea",  # The published SHA-256 of "abc".
    }
