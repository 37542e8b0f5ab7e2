"""Spans, log records and metric points to rows of evidence."""

import datetime as dt
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specmeter.collector import dialects
from specmeter.collector.decoding import senders, values, wire
from specmeter.collector.decoding.attributes import Attributes
from specmeter.collector.decoding.senders import Sender
from specmeter.instrumentation import allowed
from specmeter.warehouse import evidence
from specmeter.warehouse.inbox import Signal

Columns = dict[str, pa.Array]

_MOST_AT_ONCE = 100_000
_STRETCH = 2048
_STATUS_ERROR = 2
_NO_RECORDED_VALUE = 1
_ZERO = pa.scalar(0, pa.uint64())


class _Origins(NamedTuple):
    """The encoded resource and scope of each record, and the user's part of the allow-list."""

    resource: pa.DictionaryArray
    scope: pa.DictionaryArray
    keep: tuple[str, ...]

    def take(self, rows: pa.Array) -> _Origins:
        return _Origins(self.resource.take(rows), self.scope.take(rows), self.keep)

    def senders(self) -> list[Sender]:
        return [senders.sender(each, self.keep) for each in self.resource.dictionary.to_pylist()]

    def scopes(self) -> list[str]:
        return [senders.scope_name(encoded) for encoded in self.scope.dictionary.to_pylist()]

    def attributes(self, records: Columns) -> Attributes:
        spoken = np.array([dialects.number(scope) for scope in self.scopes()], np.int64)
        return Attributes(records["attributes"], spoken[self.scope.indices.to_numpy()], self.keep)

    def digests(self, *parts: pa.Array) -> pa.Array:
        """A digest of each record's resource, scope and `parts`."""
        resource = pa.array([sender.digest for sender in self.senders()], pa.binary())
        scope = pa.array(self.scopes(), pa.string())
        return _digests(
            resource.take(self.resource.indices), scope.take(self.scope.indices), *parts
        )


def _spans(bodies: Sequence[bytes], keep: tuple[str, ...]) -> list[pa.Table]:
    spans, origins = _arranged(*_records("Span", bodies, keep))
    attributes = origins.attributes(spans)
    started_at = _time(spans["start"], spans["time"])
    columns = {
        **attributes.sort(),
        **{name: _id(spans[name]) for name in ("trace_id", "span_id", "parent_span_id")},
        "name": spans["name"],
        "span_kind": spans["kind"],
        "started_at": started_at,
        "ended_at": pc.max_element_wise(started_at, _time(spans["time"], spans["start"])),
        "is_error": pc.equal(spans["status"].flatten()[0], _STATUS_ERROR),
    }
    # A span that lacks ids or a time breaks the protocol, but its usage is real.
    is_named = pc.and_(columns["trace_id"].is_valid(), columns["span_id"].is_valid())
    is_named = pc.and_(is_named, pc.greater(spans["start"], _ZERO)).fill_null(False)
    if is_named.false_count:
        parts = (spans[name] for name in ("trace_id", "span_id", "name", "start", "time"))
        digests = origins.digests(*parts, attributes.joined())
        columns["record_id"] = pc.if_else(is_named, None, digests)
    return [_evidence("span", columns, origins)]


def _logs(bodies: Sequence[bytes], keep: tuple[str, ...]) -> list[pa.Table]:
    logs, origins = _arranged(*_records("Log", bodies, keep))
    attributes = origins.attributes(logs)
    columns = attributes.sort()
    absent = pa.nulls(len(logs["time"]), pa.string())
    # Codex leaves the record's time at zero and its name at a place in its source.
    has_time = pc.greater(logs["time"], _ZERO).fill_null(False)
    stated = pc.if_else(has_time, None, columns.get("event_time", absent))
    at = _time(
        logs["time"], values.each_distinct(stated, _nanoseconds, pa.uint64()), logs["observed"]
    )
    identity = (logs[name] for name in ("time", "trace_id", "span_id", "name", "body"))
    # A collector on the way may add the observed time, so it identifies only where it must.
    observed = pc.if_else(has_time, None, logs["observed"])
    columns |= {
        "record_id": origins.digests(*identity, observed, attributes.joined()),
        "trace_id": _id(logs["trace_id"]),
        "span_id": _id(logs["span_id"]),
        "name": pc.coalesce(columns.get("event_name", absent), logs["name"]),
        "severity": logs["severity"],
        "started_at": at,
        "ended_at": at,
    }
    return [_evidence("event", columns, origins)]


def _metrics(bodies: Sequence[bytes], keep: tuple[str, ...]) -> list[pa.Table]:
    metrics, metric_origins = _records("Metric", bodies, keep)
    tables = []
    for kind in wire.POINT_KINDS:
        lists, temporality = metrics[kind].flatten()
        points, metric = _children(lists)
        if len(metric) == 0:
            continue
        _check_count(len(metric), bodies)
        points, origins = _arranged(points | {"metric": metric}, metric_origins.take(metric))
        attributes = origins.attributes(points)
        metric, value = points["metric"], points["value"]
        name = metrics["name"].take(metric)
        if "integer" in points:
            value = pc.coalesce(value, points["integer"].cast(pa.float64(), safe=False))
        is_recorded = pc.equal(pc.bit_wise_and(points["flags"].fill_null(0), _NO_RECORDED_VALUE), 0)
        stream_id = origins.digests(name, attributes.joined())
        ended_at = _time(points["time"], points["start"])
        columns = {
            **attributes.sort(),
            "record_id": _digests(stream_id, points["start"], points["time"], value),
            "stream_id": stream_id,
            "name": name,
            "unit": values.as_stored(metrics["unit"].take(metric)),
            "temporality": temporality.take(metric),
            "value": pc.if_else(is_recorded, value, None),
            "started_at": _timestamp(points["start"].fill_null(_ZERO)),
            "ended_at": ended_at,
        }
        if "count" in points:
            columns["sample_count"] = points["count"]
        tables.append(_evidence("metric", columns, origins))
    return tables


READERS: dict[Signal, Callable[[Sequence[bytes], tuple[str, ...]], list[pa.Table]]] = {
    "traces": _spans,
    "logs": _logs,
    "metrics": _metrics,
}


def _children(lists: pa.ListArray) -> tuple[Columns, pa.Array]:
    """The columns of the structs in `lists`, and which list each came from."""
    structs = lists.flatten()
    columns = dict(zip(structs.type.names, structs.flatten(), strict=True))
    return columns, pc.list_parent_indices(lists)


def _records(kind: str, bodies: Sequence[bytes], keep: tuple[str, ...]) -> tuple[Columns, _Origins]:
    resources, _ = _children(wire.read(kind, bodies)["resources"])
    scopes, resource_of_scope = _children(resources["scopes"])
    records, scope_of_record = _children(scopes["records"])
    _check_count(len(scope_of_record), bodies)
    origins = _Origins(
        resources["resource"].fill_null(b"").dictionary_encode().take(resource_of_scope),
        scopes["scope"].fill_null(b"").dictionary_encode(),
        keep,
    )
    return records, origins.take(scope_of_record)


def _arranged(records: Columns, origins: _Origins) -> tuple[Columns, _Origins]:
    """A stretch at a time by scope, then by trace: so ordered, ids and times take least room.

    Attributes become codes into the distinct ones, as `Attributes` needs; those are cheap to move.
    """
    ranks = [origins.scope.indices.to_numpy(), np.arange(len(origins.scope)) // _STRETCH]
    if "trace_id" in records:
        traces = records["trace_id"].dictionary_encode(null_encoding="encode")
        trace, times = traces.indices.to_numpy(), np.zeros(len(traces.dictionary), np.uint64)
        times[trace] = records.get("start", records["time"]).fill_null(_ZERO)
        ranks.insert(0, times[trace])
    order, lists = pa.array(np.lexsort(ranks)), records["attributes"]
    encoded = pa.ListArray.from_arrays(lists.offsets, lists.values.dictionary_encode())
    columns = records | {"attributes": encoded}
    # The copy also lets go of the parsed requests.
    return {name: array.take(order) for name, array in columns.items()}, origins.take(order)


def _check_count(records: int, bodies: Sequence[bytes]) -> None:
    """A record can be as small as two bytes, and takes hundreds once it is decoded."""
    if records > _MOST_AT_ONCE and len(bodies) > 1:
        raise ValueError(f"{records} records are too many to decode at once")


def _evidence(signal: str, columns: Columns, origins: _Origins) -> pa.Table:
    known, sender = origins.senders(), origins.resource.indices
    for field in {field for one in known for field in one.fields}:
        sent = pa.array([one.fields.get(field) for one in known], pa.string()).take(sender)
        columns[field] = pc.coalesce(columns[field], sent) if field in columns else sent
    resources = pa.array([one.json for one in known], pa.string()).dictionary_encode()
    columns |= {
        "signal": pa.repeat(signal, len(sender)),
        "scope": pa.array(origins.scopes(), pa.string()).take(origins.scope.indices),
        "name": values.each_distinct(columns["name"].fill_null(""), allowed.label, pa.string()),
        "resource": resources.take(sender),
    }
    return evidence.table(columns, len(sender))


def _id(ids: pa.Array) -> pa.Array:
    """Ids, with NULL for the empty and all-zero ones that stand for none."""
    none = pa.array([bytes(size) for size in (0, 8, 16)], pa.binary())
    return pc.if_else(pc.is_in(ids, none), None, ids)


def _digests(*parts: pa.Array) -> pa.Array:
    """Absent and zero are one thing on the wire, so they digest alike."""
    spelled = []
    for part in parts:
        if not pa.types.is_binary(part.type) and not pa.types.is_string(part.type):
            part = part.fill_null(0).cast(pa.string())
        spelled.append(part.cast(pa.binary()).fill_null(b""))
    joined = pc.binary_join_element_wise(*spelled, b"\1")
    return pa.array(map(senders.digest, joined.to_pylist()), pa.binary())


def _time(*nanoseconds: pa.Array) -> pa.Array:
    """The first time that is set; failing all, now."""
    known = (pc.if_else(pc.equal(array, _ZERO), None, array) for array in nanoseconds)
    return _timestamp(pc.coalesce(*known, pa.scalar(time.time_ns(), pa.uint64())))


def _timestamp(nanoseconds: pa.Array) -> pa.Array:
    microseconds = pc.divide(nanoseconds, pa.scalar(1000, pa.uint64()))
    return microseconds.cast(pa.int64()).cast(pa.timestamp("us"))


def _nanoseconds(text: str) -> int | None:
    try:
        moment = dt.datetime.fromisoformat(text)
    except ValueError:
        return None
    seconds = moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
    return round(seconds * 1e6) * 1000 if 0 < seconds < 2**33 else None
