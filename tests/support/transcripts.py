"""Reading back, with the protobuf library, what the transcript parsers write."""

import json
from pathlib import Path

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

CORPUS = Path(__file__).parents[1] / "corpus" / "transcripts"


def values(attributes):
    found = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}
    assert len(found) == len(attributes)
    return found


def events(requests, name=None):
    """Each log record's attributes, with its `event` and `time`."""
    return [
        {"event": record.event_name, "time": record.time_unix_nano, **values(record.attributes)}
        for request in requests
        if request.signal == "logs"
        for resource in ExportLogsServiceRequest.FromString(request.body).resource_logs
        for scope in resource.scope_logs
        for record in scope.log_records
        if name in (None, record.event_name)
    ]


def points(requests):
    """Each data point's attributes, with its `start`, `time` and `value`."""
    return [
        {
            "start": point.start_time_unix_nano,
            "time": point.time_unix_nano,
            "value": point.as_int,
            **values(point.attributes),
        }
        for request in requests
        if request.signal == "metrics"
        for resource in ExportMetricsServiceRequest.FromString(request.body).resource_metrics
        for scope in resource.scope_metrics
        for metric in scope.metrics
        for point in metric.sum.data_points
    ]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def at(second):
    return f"2027-01-02T09:00:{second:06.3f}Z"


def claude(kind, second, message, **fields):
    """A row of Claude Code's."""
    return {
        "type": kind,
        "timestamp": at(second),
        "sessionId": "session",
        "cwd": "/gone/shop",
        "gitBranch": "main",
        "version": "2.1.358",
        "message": message,
        **fields,
    }


def answer(second, message_id, input_tokens=100, output_tokens=10, usage=(), content=(), **fields):
    """An assistant row of Claude Code's."""
    message = {
        "id": message_id,
        "model": "claude-sonnet-4-6",
        "content": list(content),
        "stop_reason": "end_turn",
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens, **dict(usage)},
    }
    return claude("assistant", second, message, **fields)
