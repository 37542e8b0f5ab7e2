"""OTLP requests to evidence, many at once and without a Python loop over records."""

from collections.abc import Sequence

import pyarrow as pa

from specmeter.collector.decoding import signals
from specmeter.warehouse import evidence
from specmeter.warehouse.inbox import Request


def decode(requests: Sequence[Request], keep: tuple[str, ...] = ()) -> pa.Table:
    """The records of `requests`, less their content. `keep` extends the allow-list."""
    tables = [evidence.SCHEMA.empty_table()]
    for signal, read in signals.READERS.items():
        if bodies := [request.body for request in requests if request.signal == signal]:
            tables += read(bodies, keep)
    return pa.concat_tables(tables)
