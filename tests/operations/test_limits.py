"""Each limit is exact, whatever the shape of the request that reaches it."""

import pytest
from google.protobuf.internal.encoder import _VarintBytes as varint

from specmeter.collector import limits, otlp, otlp_files
from specmeter.warehouse.errors import SpecmeterError
from tests.support.numbered import PROTOBUF
from tests.support.server import about, request, serve

EMPTY_SPAN, EMPTY_ATTRIBUTE = b"\x12\0", b"\x4a\0"
# Unknown fields of every form, among them a group around what looks like a span.
UNKNOWN = b"\x78\x80\x01" + b"\x79" + bytes(8) + b"\x7d" + bytes(4) + b"\x7b\x12\0\x7c"


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def scope(records):
    return field(1, field(2, records))


def keys(count):
    return scope(
        b"".join(field(2, field(9, field(1, b"%d" % n)) * 2) for n in range(count // 2))
    ) + scope(field(2, b"".join(field(9, field(1, b"%d" % n)) for n in range(count // 4, count))))


def objects(count):
    spans, rest = divmod(count - 3, 1000)
    return scope(field(2, EMPTY_ATTRIBUTE * 999) * spans + field(2, EMPTY_ATTRIBUTE * rest))


SHAPES = {
    "spans": ("traces", 200_000, "records", lambda n: scope(EMPTY_SPAN * n)),
    "spread": ("logs", 200_000, "records", lambda n: scope(EMPTY_SPAN) * n),
    "among others": (
        "traces",
        200_000,
        "records",
        lambda n: scope(UNKNOWN * 60_000 + EMPTY_SPAN * n),
    ),
    "points": ("metrics", 200_000, "records", lambda n: scope(field(2, field(7, b"\x0a\0" * n)))),
    "objects": ("traces", 3_000_000, "objects", objects),
    "keys": ("traces", 200_000, "keys", keys),
    "text": (
        "logs",
        32 << 20,
        "one value",
        lambda n: scope(field(2, field(5, field(1, b"x" * n)))),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_request_at_a_limit_passes_and_one_more_does_not(shape):
    signal, limit, cause, make = SHAPES[shape]
    assert otlp.to_request(signal, make(limit), is_json=False).body
    with pytest.raises(limits.TooLargeError, match=cause):
        otlp.to_request(signal, make(limit + 1), is_json=False)


def test_the_deepest_value_that_passes_is_loaded_and_a_deeper_one_does_not_pass(warehouse):
    def nested(depth):
        # The body is the fourth message below the request; each array and each value is one more.
        content = b""
        for level in range(depth, 4, -1):
            content = field(5 if level % 2 else 1, content)
        return scope(field(2, field(5, content)))

    with pytest.raises(SpecmeterError):
        otlp.to_request("logs", nested(101), is_json=False)
    warehouse.load(otlp.to_request("logs", nested(100), is_json=False))
    assert warehouse.value("select count(*) from events") == 1


def test_files_share_the_limits_and_keep_their_other_lines(tmp_path):
    lines = [b",".join([b"{}"] * count) for count in (200_001, 1)]
    path = tmp_path / "saved.jsonl"
    path.write_bytes(
        b"".join(b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b]}]}]}\n' % n for n in lines)
    )
    requests = otlp_files.read(path)
    assert next(requests).body == scope(EMPTY_SPAN)
    with pytest.raises(SpecmeterError, match="line 1: a request is over 200,000 records"):
        next(requests)


def test_a_flood_of_empty_items_is_refused_in_little_memory(tmp_path):
    floods = [
        (scope(EMPTY_SPAN * 33_000_000), PROTOBUF),
        (scope(field(2, EMPTY_ATTRIBUTE * 1000) * 33_000), PROTOBUF),
        (b'{"resourceSpans":[%b{}]}' % (b"{}," * 22_000_000), {"Content-Type": "application/json"}),
    ]
    with serve(tmp_path) as server:
        receiver = server.children()["receiver"]
        for body, headers in floods:
            reply = request(f"{server.http_url}/v1/traces", body, headers)
            assert (reply.status, b"smaller batches" in reply.body) == (413, True)
        peak_kib = int(about(receiver, "status").partition("VmHWM:")[2].split()[0])
        assert peak_kib < 500_000
