"""CPU time of a recorded call, beside a plain SDK span: `python -m benchmarks.instrumentation`.

Both are exported over OTLP/HTTP, and the time includes the exporting thread.
"""

import time
from collections.abc import Callable

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from specmeter.instrumentation import agent, record, setup, spec
from tests.support import emitted, loopback

CALLS = 5000
REQUEST = {
    "model": "claude-sonnet-5",
    "system": "four" * 5000,
    "tools": [{"name": f"tool_{n}", "description": "four" * 200} for n in range(20)],
}


def microseconds(call: Callable[[int], object], provider: TracerProvider) -> float:
    start = time.process_time()
    for n in range(CALLS):
        call(n)
    provider.force_flush()
    return (time.process_time() - start) / CALLS * 1e6


def main() -> None:
    with loopback.recording() as sink:
        plain, ours = TracerProvider(), TracerProvider()
        exporter = OTLPSpanExporter(f"{sink.url}/v1/traces")
        plain.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=CALLS))
        tracer, facts = plain.get_tracer("plain"), {f"gen_ai.fact_{n}": n for n in range(12)}
        bare = microseconds(lambda _: tracer.start_span("chat", attributes=facts).end(), plain)
        print(f"a plain span with 12 attributes: {bare:.0f} µs")
        with setup(endpoint=sink.url, tracer_provider=ours), spec("SPEC-A-001"), agent("a"):
            for name, request in (("a response", None), ("with a 36 kB prefix", REQUEST)):

                def call(n: int, name: str = name, request: dict | None = request) -> None:
                    record(emitted.message(f"{name} {n}"), request=request)

                cost = microseconds(call, ours)
                print(f"record, {name}: {cost:.0f} µs ({cost / bare:.1f} times)")


if __name__ == "__main__":
    main()
