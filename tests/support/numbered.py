"""Numbered requests, whose records can be told apart in the warehouse."""

from specmeter.warehouse import reader
from tests.support.telemetry import span, usage

CALLS = 10
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def body(number):
    """A request of `CALLS` model calls, of one input token each, under a SPEC of its own."""
    spec = {"spec.id": f"SPEC-N-{number}"}
    labels = [f"{number}-{call}" for call in range(CALLS)]
    return b"".join(span(n, usage(1, 0, id=n) | spec, trace=str(number)).body for n in labels)


def assert_loaded_once(home, numbers):
    expected = {f"SPEC-N-{number}": CALLS for number in numbers}
    for sql in (
        "select spec_id, count(*) from spans group by all",
        "select spec_id, count(*) from calls group by all",
        "select spec_id, uncached_input_tokens from spec_usage",
    ):
        assert dict(reader.query(home, sql).rows) == expected, sql
