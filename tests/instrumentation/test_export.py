import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link

from specmeter.instrumentation import agent, child_environment, record, setup, spec
from specmeter.instrumentation.export import sender
from tests.support import emitted, loopback

CALL = f"""
    from specmeter.instrumentation import agent, record, setup, spec
    def call(response_id):
        record({emitted.message()!r} | {{"id": response_id}})
"""


def host(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


@pytest.fixture
def dead_endpoint():
    """A port that is ours and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.mark.parametrize("rate", [0, 0.5])
def test_sampling_loses_no_usage_and_the_host_gets_only_its_sample(rate):
    sampler = sampling.ParentBasedTraceIdRatio(rate)
    provider, exporter = host(sampler=sampler)
    early, chosen = provider.get_tracer("library"), []
    with emitted.exporting(provider) as wire:
        for n in range(40):
            with early.start_as_current_span("request") as span:
                early.start_span("llm", attributes={"gen_ai.usage.input_tokens": 1}).end()
                record(emitted.message(f"m{n}"))
                trace_id = span.get_span_context().trace_id
                is_chosen = trace_id % 2**64 < rate * 2**64
                chosen += [trace_id] * 3 * is_chosen
                assert ("TRACEPARENT" in child_environment({})) == is_chosen
        assert (len(wire.spans("llm")), len(wire.spans("chat")), wire.spans("request")) == (
            40,
            40,
            [],
        )
    assert [span.context.trace_id for span in exporter.get_finished_spans()] == chosen


@pytest.mark.parametrize("keep", [["ten*"], "ten*"])
def test_other_libraries_text_stays_but_the_facts_in_it_are_sent(keep):
    resource = Resource({"process.command_args": ["PRIVATE"], "api_key": "PRIVATE", "team": "a"})
    provider, exporter = host(resource=resource)
    answer = emitted.message("msg_9", cache_creation={"ephemeral_1h_input_tokens": 7})
    attributes = {
        "llm.token_count.prompt": 10,
        "input.value": "PRIVATE",
        "output.value": json.dumps(answer),
        "gen_ai.input.messages": [{"content": "PRIVATE"}],
        "gen_ai.system_instructions": [{"type": "text", "content": "PRIVATE"}],
        "embedding.vector": [0.25, 0.5],
        "tenant": "mine",
    }
    with emitted.exporting(provider, keep=keep) as wire:
        tracer = provider.get_tracer("library", attributes={"note": "PRIVATE"})
        with spec("SPEC-A-001"), agent("a") as run, contextlib.suppress(ValueError):
            links = [Link(run.span.get_span_context(), {"why": "PRIVATE"})]
            with tracer.start_as_current_span(
                "Do PRIVATE", attributes=attributes, links=links
            ) as span:
                span.add_event("said PRIVATE things")
                span.add_event("gen_ai.choice", {"message": "PRIVATE"})
                raise ValueError("PRIVATE")
        sent = wire.one("library")
        assert b"PRIVATE" not in wire.bytes()
    assert sent.facts.items() >= {
        ("gen_ai.response.id", "msg_9"),
        ("gen_ai.usage.cache_creation.ephemeral_1h_input_tokens", 7),
        ("llm.token_count.prompt", 10),
        ("error.type", "ValueError"),
        ("tenant", "mine"),
    }
    assert "specmeter.system.hash" in sent.facts
    assert "embedding.vector" not in sent.facts
    assert set(sent.resource) - {"user.name", "vcs.repository.name"} == {
        "team",
        "service.instance.id",
    }
    assert exporter.get_finished_spans()[0].attributes["input.value"] == "PRIVATE"


def test_spans_wait_out_a_refusal_and_usage_goes_first_when_the_queue_is_full(monkeypatch):
    monkeypatch.setattr(sender, "CAPACITY", 6)
    is_up, taken = threading.Event(), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            takes = is_up.is_set()
            taken.extend([SimpleNamespace(path=self.path, body=body)] * takes)
            self.send_response(200 if takes else 401)
            self.end_headers()

    with (
        loopback.serving(Handler) as url,
        setup(endpoint=url, tracer_provider=host()[0]) as telemetry,
    ):
        for n in range(5):
            with agent("a"):
                record(emitted.message(f"m{n}"))
        assert not telemetry.flush(patience=0.2)
        is_up.set()
        sink = SimpleNamespace(url=url, requests=SimpleNamespace(queue=taken))
        wire = emitted.Wire(sink, telemetry)
        assert (len(wire.spans("chat")), len(wire.spans()), telemetry.dropped) == (5, 6, 4)
        assert wire.points("specmeter.telemetry.dropped")[0].raw.as_int == 4


def test_with_the_collector_down_a_program_ends_well_and_says_what_was_lost(
    tmp_path, dead_endpoint
):
    source = CALL + "    setup(); call('a'); call('b'); print('done')"
    wire = emitted.run(tmp_path, source, OTEL_EXPORTER_OTLP_ENDPOINT=dead_endpoint)
    assert wire.stdout == "done\n"
    assert wire.stderr == (
        f"specmeter: 2 spans were not delivered to {dead_endpoint}: "
        "nothing listens there; start `specmeter serve`\n"
    )


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.0 401 Unauthorized\r\n\r\n", "$SPECMETER_TOKEN"),
        (b"HTTP/1.0 400 Odd\r\n\r\n", "400"),
        (b"\0\0\x18\x04\n", "does not speak HTTP"),
    ],
)
def test_a_refusal_is_explained_without_the_login(caplog, reply, cause):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(reply)

    with (
        loopback.serving(Handler) as url,
        setup(endpoint=url.replace("//", "//me:PRIVATE@"), tracer_provider=host()[0]),
    ):
        record(emitted.message())
    assert caplog.messages[-1].startswith(f"specmeter: 1 span was not delivered to {url}: ")
    assert cause in caplog.messages[-1]


def test_an_endpoint_beside_another_backend_gets_neither_its_protocol_nor_its_key(
    monkeypatch, dead_endpoint
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", dead_endpoint)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Vendor-Key=PRIVATE")
    with (
        loopback.recording() as sink,
        setup(endpoint=f"{sink.url}/v1/traces", tracer_provider=host()[0]) as telemetry,
    ):
        record(emitted.message())
        assert telemetry.flush(patience=30)
    seen = {(r.path, r.headers.get("x-vendor-key")) for r in sink.requests.queue}
    assert seen == {("/v1/traces", None), ("/v1/metrics", None)}


def test_the_standard_variables_and_the_token_are_used(monkeypatch, dead_endpoint):
    with loopback.recording() as sink:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{sink.url}/base/")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", f"{sink.url}/own")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
        monkeypatch.setenv("SPECMETER_TOKEN", "t0ken")
        monkeypatch.setenv("http_proxy", dead_endpoint)
        monkeypatch.setenv("no_proxy", "")
        with setup(tracer_provider=host()[0]) as telemetry:
            assert setup() is telemetry
            record(emitted.message())
            assert telemetry.flush(patience=30)
    seen = {(r.path, r.headers["x-team"], r.headers["authorization"]) for r in sink.requests.queue}
    assert seen == {(path, "a b", "Bearer t0ken") for path in ("/base/v1/traces", "/own")}


def test_the_applications_global_providers_are_joined(tmp_path):
    source = """
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    tracers, reader = TracerProvider(), InMemoryMetricReader()
    tracers.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
    trace.set_tracer_provider(tracers)
    metrics.set_meter_provider(MeterProvider([reader]))
    setup("shop")
    with agent("a"):
        call("m")
    print(reader.get_metrics_data().to_json())
    tracers.shutdown()
    """
    wire = emitted.run(tmp_path, CALL + source)
    assert "chat claude-sonnet-5" in wire.stdout
    assert "gen_ai.invoke_agent.duration" in wire.stdout
    assert wire.one("chat").resource["service.name"] == "shop"
    assert wire.stderr == ""


def test_child_processes_carry_the_labels_and_count_nothing_twice(tmp_path):
    source = """
    import multiprocessing, subprocess, sys
    from concurrent.futures import ProcessPoolExecutor

    setup()
    if sys.argv[1:] and __name__ == "__main__":
        call("subprocess")
    elif __name__ == "__main__":
        call("parent")
        with spec("SPEC-A-001"), agent("lead"):
            subprocess.run([sys.executable, __file__, "child"], check=True)
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=call, args=[method])
                child.start()
                child.join()
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            with spec("SPEC-B-002"):
                pool.submit(call, "first task").result()
            pool.submit(call, "second task").result()
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool, spec("SPEC-C-003"):
                pool.map(func=call, iterable=[f"{method} pool"])
    """
    wire = emitted.run(tmp_path, CALL + source)
    calls = {span.facts["gen_ai.response.id"]: span for span in wire.spans("chat")}
    owners = {
        k: (s.facts.get("spec.id"), s.facts.get("gen_ai.agent.name")) for k, s in calls.items()
    }
    assert owners == {
        **dict.fromkeys(["subprocess", "fork", "spawn"], ("SPEC-A-001", "lead")),
        **dict.fromkeys(["parent", "second task"], (None, None)),
        "first task": ("SPEC-B-002", None),
        **dict.fromkeys(["fork pool", "spawn pool"], ("SPEC-C-003", None)),
    }
    assert len(wire.spans("chat")) == 8
    assert calls["subprocess"].raw.parent_span_id == wire.one("invoke_agent").raw.span_id
    assert sum(point.raw.sum for point in wire.points("gen_ai.client.token.usage")) == 8 * 15


def test_a_worker_that_is_terminated_while_it_exits_sends_its_call_and_ends(tmp_path):
    source = """
    import multiprocessing, signal, threading

    def work():
        call("last")
        notify = threading.Condition.notify_all

        def interrupted(condition):  # The signal comes while the exit holds a lock.
            threading.Condition.notify_all = notify
            signal.raise_signal(signal.SIGTERM)
            notify(condition)

        threading.Condition.notify_all = interrupted

    setup()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    """
    assert len(emitted.run(tmp_path, CALL + source).spans("chat")) == 1


def test_without_setup_nothing_happens_and_names_load_no_opentelemetry(tmp_path):
    source = """
    import sys
    from specmeter.instrumentation import names
    assert "opentelemetry" not in sys.modules
    """
    wire = emitted.run(tmp_path, source + CALL + "    with spec('S'), agent('a'): call('m')")
    assert (wire.requests(), wire.stderr) == ([], "")


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_workers_export_as_the_parent_that_was_set_up_under_main(tmp_path, method):
    source = f"""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    from opentelemetry import trace

    def library(name):
        facts = {{"gen_ai.response.id": name, "gen_ai.usage.input_tokens": 1}}
        trace.get_tracer("library").start_span("chat", attributes=facts).end()

    if __name__ == "__main__":
        multiprocessing.set_start_method({method!r})
        setup("shop")
        (child := multiprocessing.Process(target=call, args=["process"])).start()
        child.join()
        with spec("SPEC-A-001"):
            with ProcessPoolExecutor(1, initializer=call, initargs=["initializer"]) as pool:
                pool.submit(library, "library").result()
            with multiprocessing.Pool(1) as pool:
                pool.map(call, ["pool"])
    """
    calls = emitted.run(tmp_path, CALL + source).spans("chat")

    specs = {span.facts["gen_ai.response.id"]: span.facts.get("spec.id") for span in calls}
    assert (len(calls), set(specs)) == (4, {"process", "initializer", "library", "pool"})
    assert [specs[name] for name in ("process", "library", "pool")] == [None, *["SPEC-A-001"] * 2]
    assert {span.resource["service.name"] for span in calls} == {"shop"}
    assert len({span.resource["service.instance.id"] for span in calls}) == 3


def test_a_worker_can_still_set_its_own_provider_and_export(tmp_path):
    source = """
    import multiprocessing
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    def start(service):
        trace.set_tracer_provider(own := TracerProvider())
        assert trace.get_tracer_provider() is own
        setup(service)
        call(service)

    if __name__ == "__main__":
        start("parent")
        (child := multiprocessing.Process(target=start, args=["worker"])).start()
        child.join()
    """
    calls = emitted.run(tmp_path, CALL + source).spans("chat")

    assert sorted(span.resource["service.name"] for span in calls) == ["parent", "worker"]
