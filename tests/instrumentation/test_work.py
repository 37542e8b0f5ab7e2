import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from specmeter.instrumentation import agent, create_agent, guardrail, record, spec, tool
from tests.support import emitted

AGENT = "gen_ai.agent.name"


@pytest.fixture
def wire():
    with emitted.exporting() as wire:
        yield wire


def library_span(wire, name, **options):
    options.setdefault("attributes", {"gen_ai.operation.name": "retrieval"})
    wire.provider.get_tracer("library").start_span(name, **options).end()


def owners(wire, prefix=""):
    return {s.name: (s.facts.get("spec.id"), s.facts.get(AGENT)) for s in wire.spans(prefix)}


def test_the_innermost_block_labels_any_librarys_span(wire):
    with spec("SPEC-A-001", phase="run"), agent("lead"):
        library_span(wire, "x.lead")
        library_span(wire, "x.own_trace", context=Context())
        with agent("helper"), spec("SPEC-B-002"):
            library_span(wire, "x.inner")
        with spec(None):
            library_span(wire, "x.after")
    library_span(wire, "x.outside")

    assert owners(wire, "x.") == {
        "x.lead": ("SPEC-A-001", "lead"),
        "x.own_trace": ("SPEC-A-001", "lead"),
        "x.inner": ("SPEC-B-002", "helper"),
        "x.after": ("SPEC-A-001", "lead"),
        "x.outside": (None, None),
    }
    assert wire.one("x.lead").facts["spec.phase"] == "run"
    assert "spec.phase" not in wire.one("x.inner").facts


def test_a_frameworks_own_agent_is_nearer_than_ours(wire):
    with (
        spec("SPEC-A-001"),
        agent("lead", version="2"),
        wire.provider.get_tracer("framework").start_as_current_span("delegate") as span,
    ):
        span.set_attribute(AGENT, "theirs")
        library_span(wire, "x")
    assert owners(wire, "x") == {"x": ("SPEC-A-001", "theirs")}
    assert "gen_ai.agent.version" not in wire.one("x").facts


def test_labels_outlast_the_limit_on_attributes():
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=4), shutdown_on_exit=False)
    with emitted.exporting(provider) as wire:
        with spec("SPEC-A-001"), provider.get_tracer("t").start_as_current_span("x") as span:
            span.set_attributes({f"n{n}": n for n in range(9)})
        assert wire.one("x").facts["spec.id"] == "SPEC-A-001"


def test_decorators_keep_each_kind_of_function(wire):
    @spec("SPEC-A-001")
    @agent
    def plain(n):
        library_span(wire, "x.plain")
        return n

    @agent("coroutine")
    async def coroutine(n):
        await asyncio.sleep(0)
        library_span(wire, "x.coroutine")
        return n

    @agent("generator")
    def generator():
        sent = yield 1
        library_span(wire, "x.generator")
        yield sent

    @agent("async_generator")
    async def async_generator():
        sent = yield 1
        library_span(wire, "x.async_generator")
        yield sent

    async def drive():
        steps = async_generator()
        await anext(steps)
        library_span(wire, "x.async_between")
        echoed = await steps.asend(4)
        await steps.aclose()
        return await coroutine(echoed)

    steps = generator()
    next(steps)
    library_span(wire, "x.between")
    assert (plain(2), steps.send(3), list(steps), asyncio.run(drive())) == (2, 3, [], 4)
    assert inspect.iscoroutinefunction(coroutine)
    assert owners(wire, "x.") == {
        "x.plain": ("SPEC-A-001", "plain"),
        "x.between": (None, None),
        "x.async_between": (None, None),
        **{f"x.{name}": (None, name) for name in ("coroutine", "generator", "async_generator")},
    }
    assert [span.raw.status.code for span in wire.spans("invoke_agent")] == [0] * 4


def test_tasks_share_a_block_and_leave_it_in_any_order(wire):
    shared = agent("shared")

    async def work(n):
        async with spec(f"SPEC-A-00{n}"), shared:
            for _ in range(1 + n % 3):
                await asyncio.sleep(0)
            library_span(wire, f"x{n}")
        library_span(wire, f"y{n}")

    async def main():
        await asyncio.gather(*map(work, range(6)))

    asyncio.run(main())
    assert owners(wire, "x") == {f"x{n}": (f"SPEC-A-00{n}", "shared") for n in range(6)}
    assert set(owners(wire, "y").values()) == {(None, None)}


def test_threads_take_the_labels_of_each_task(wire):
    with ThreadPoolExecutor(1) as pool:
        for n in (1, 2):
            with spec(f"SPEC-A-00{n}"):
                pool.submit(library_span, wire, f"x{n}").result()
        pool.submit(library_span, wire, "x3").result()
    with agent("lead"):
        thread = threading.Thread(target=library_span, args=(wire, "x4"))
        thread.start()
    thread.join()
    assert list(owners(wire, "x").values()) == [
        ("SPEC-A-001", None),
        ("SPEC-A-002", None),
        (None, None),
        (None, "lead"),
    ]


def test_foreign_programs_started_at_once_each_get_their_own_labels(wire, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=a,spec.id=SPEC-OLD-001")
    show = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]

    async def start(n):
        with spec(f"SPEC-A-00{n}"), agent("a,b=c") as run:
            await asyncio.sleep(0)
            child = await asyncio.create_subprocess_exec(*show, stdout=subprocess.PIPE)
            return json.loads((await child.communicate())[0]), run.span.get_span_context()

    async def main():
        return await asyncio.gather(*map(start, range(3)))

    for n, (environment, parent) in enumerate(asyncio.run(main())):
        pairs = environment["OTEL_RESOURCE_ATTRIBUTES"].split(",")
        assert {"team=a", f"spec.id=SPEC-A-00{n}", f"{AGENT}=a%2Cb%3Dc"} <= set(pairs)
        assert "spec.id=SPEC-OLD-001" not in pairs
        assert f"{parent.trace_id:032x}-{parent.span_id:016x}" in environment["TRACEPARENT"]
    assert os.environ["OTEL_RESOURCE_ATTRIBUTES"] == "team=a,spec.id=SPEC-OLD-001"


def test_an_agent_counts_its_own_calls_once(wire):
    @tool
    def search(query):
        return "x" * 70

    with create_agent("lead", model="claude-sonnet-5"):
        pass
    with agent("lead"):
        for response_id in ("a", "b", "b"):
            record(emitted.message(response_id))
        search(query="PRIVATE")
        with agent("helper"):
            record(emitted.message("c"))
        with pytest.raises(KeyError), tool("edit", arguments={"path": "PRIVATE"}):
            raise KeyError("PRIVATE")

    def per_agent(metric):
        return {p.facts[AGENT]: p.raw.sum for p in wire.points(f"gen_ai.invoke_agent.{metric}")}

    assert per_agent("inference_calls") == {"lead": 2, "helper": 1}
    assert per_agent("tool_calls") == {"lead": 2, "helper": 0}
    assert per_agent("duration")["lead"] > per_agent("duration")["helper"] > 0
    assert len(wire.points("gen_ai.execute_tool.duration")) == 2
    assert wire.one("create_agent lead").facts["gen_ai.request.model"] == "claude-sonnet-5"
    searched = wire.one("execute_tool search").facts
    assert searched["specmeter.tool.arguments.size"] == len('{"query":"PRIVATE"}')
    assert searched["specmeter.tool.result.size"] == 70
    assert wire.one("execute_tool edit").facts["error.type"] == "KeyError"
    assert b"PRIVATE" not in wire.bytes()


def test_runs_of_one_conversation_are_one_thread_and_helpers_are_not(wire):
    for _ in range(2):
        with agent("lead", conversation="c1"), agent("helper"):
            pass
    facts = [span.facts for span in wire.spans()]
    assert {f["gen_ai.conversation.id"] for f in facts} == {"c1"}
    assert len({f["specmeter.thread.id"] for f in facts}) == 3


def test_a_tool_that_runs_a_destructive_command_is_marked(wire):
    shell = tool("shell")(lambda command: "")
    shell(command="git reset --hard")
    shell(command="git status")
    marks = [span.facts.get("specmeter.tool.hazard") for span in wire.spans("execute_tool")]
    assert marks == ["git reset --hard", None]


def test_slips_are_named(wire, caplog):
    with pytest.raises(TypeError, match="needs an id"):
        spec(print)
    guardrail("injection", gate="input", decision="deny")
    assert caplog.messages == [
        "specmeter: guardrail() got 'deny'; reports know only allow, block, modify"
    ]
