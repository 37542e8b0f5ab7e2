import base64
import json
import math
import random

import pytest
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from specmeter.collector import limits, otlp
from specmeter.warehouse.errors import SpecmeterError
from tests.support.server import CORPUS

MESSAGES = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
}


def captures(suffix):
    found = sorted(CORPUS.glob(f"*/*.*{suffix}"))
    assert found
    return [(path.suffixes[0][1:], path.read_bytes()) for path in found]


def respell_ids(text, respell):
    def hook(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: respell(fields[key]) for key in ids if fields[key]}

    return json.dumps(json.loads(text, object_hook=hook))


def convert(signal, text):
    return MESSAGES[signal].FromString(otlp.to_request(signal, text.encode(), is_json=True).body)


def log_record(text):
    request = convert("logs", f'{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{text}]}}]}}]}}')
    return request.resource_logs[0].scope_logs[0].log_records[0]


def test_real_json_equals_the_protobuf_librarys_reading():
    for signal, body in captures(".json"):
        plain = respell_ids(body, lambda text: base64.b64encode(bytes.fromhex(text)).decode())
        expected = json_format.Parse(plain, MESSAGES[signal](), ignore_unknown_fields=True)
        assert convert(signal, body.decode()) == expected


def test_real_protobuf_passes_unchanged_and_survives_a_trip_through_json():
    for signal, body in captures(".pb"):
        assert otlp.to_request(signal, body, is_json=False) == (signal, body)
        message = MESSAGES[signal].FromString(body)
        message.DiscardUnknownFields()
        plain = json_format.MessageToJson(message, use_integers_for_enums=True)
        assert convert(signal, respell_ids(plain, lambda id: base64.b64decode(id).hex())) == message


def test_validation_refuses_exactly_what_a_full_parse_refuses():
    chance = random.Random(2)
    bodies = captures(".pb")
    outcomes = set()
    for _ in range(3000):
        signal, body = chance.choice(bodies)
        damaged = bytearray(body)
        damaged[chance.randrange(len(body))] = chance.randrange(256)
        try:
            MESSAGES[signal].FromString(bytes(damaged))
        except DecodeError:
            with pytest.raises(SpecmeterError, match=f"not valid OTLP {signal} in protobuf"):
                otlp.to_request(signal, bytes(damaged), is_json=False)
            outcomes.add("refused")
        else:
            assert otlp.to_request(signal, bytes(damaged), is_json=False).body == damaged
            outcomes.add("taken")
    assert outcomes == {"refused", "taken"}


def test_deeply_nested_groups_are_refused():
    with pytest.raises(SpecmeterError, match="protobuf"):
        otlp.to_request("traces", b"\x7b" * 100_000 + b"\x7c" * 100_000, is_json=False)


@pytest.mark.parametrize("quote", ["", '"'])
def test_64_bit_numbers_are_exact(quote):
    record = log_record(
        f'{{"timeUnixNano":{quote}18446744073709551615{quote},'
        f'"body":{{"intValue":{quote}-9007199254740993{quote}}}}}'
    )
    assert (record.time_unix_nano, record.body.int_value) == (2**64 - 1, -(2**53) - 1)


def test_ids_are_hex_in_either_case_and_other_bytes_base64():
    record = log_record('{"spanId":"00ffAB0000000001","traceId":"","body":{"bytesValue":"abcd"}}')
    assert record.span_id == b"\x00\xff\xab\x00\x00\x00\x00\x01"
    assert (record.trace_id, record.body.bytes_value) == (b"", b"i\xb7\x1d")


def test_null_and_unknown_fields_are_absent_but_zero_is_a_value():
    record = log_record('{"new":[{}],"attributes":null,"body":{"stringValue":null,"intValue":0}}')
    assert [field.name for field, _ in record.ListFields()] == ["body"]
    assert record.body.WhichOneof("value") == "int_value"


def test_doubles_that_json_cannot_spell():
    assert log_record('{"body":{"doubleValue":"-Infinity"}}').body.double_value == -math.inf
    assert math.isnan(log_record('{"body":{"doubleValue":"NaN"}}').body.double_value)


def test_text_cut_inside_a_character_does_not_cost_the_batch():
    record = log_record(r'{"body":{"stringValue":"\ude00 \ud83d\ude00 \\ud83d \uD83D"}}')
    assert record.body.string_value == "\ufffd \U0001f600 \\ud83d \ufffd"


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('{"spanId":"AAAAAAAAAAE="}', r"id in hex.*logRecords\[0\]\.spanId"),
        ('{"timeUnixNano":1.7900000001234568e18}', "got `float`.*timeUnixNano"),
        ('{"timeUnixNano":"-1"}', "out of range"),
        ('{"attributes":{}}', "Expected `array.*attributes"),
        ("{", "malformed"),
        ('{"body":' + '{"arrayValue":{"values":[' * 49 + "]}}" * 49 + "}", "[Dd]epth"),
        ('{"body":' + '{"arrayValue":{"values":[' * 5000 + "]}}" * 5000 + "}", "nested too deeply"),
        ('{"new":' + "[" * 1_000_000 + "]" * 1_000_000 + "}", "nested too deeply"),
        ("{}," * limits.MAX_JSON_MARKS[b"{"] + "{}", "smaller batches"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused_with_its_cause(record, cause):
    with pytest.raises(SpecmeterError, match=cause):
        log_record(record)


@pytest.mark.parametrize("key", ["resourceLogs", "resource_spans"])
def test_data_under_another_key_is_not_dropped_unseen(key):
    with pytest.raises(SpecmeterError, match=f"expected the key 'resourceSpans', found '{key}'"):
        convert("traces", json.dumps({key: [{}]}))
