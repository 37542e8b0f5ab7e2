"""Writes the data files, and removes those that no reader can still need."""

import contextlib
import itertools
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from specmeter.warehouse import durable, engine, evidence, subjects
from specmeter.warehouse.engine import Engine
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store.manifest import Manifest

# An open client keeps reading the files of its snapshot.
GRACE_SECONDS = 3600

# The index names a row group in six bits.
MAX_GROUPS = 64
_GROUP_ROWS = 16384

_RISING = ("seq", "started_at", "ended_at")
_UNIQUE = (
    *("record_id", "span_id", "response_id", "request_id", "tool_call_id", "arguments_hash"),
    *("input_tokens", "cache_read_tokens", "cache_write_tokens", "total_tokens"),
)
_REPEATING = [
    *(name for name in evidence.SCHEMA.names if name not in (*_RISING, *_UNIQUE)),
    *("attributes.key_value.key", "attributes.key_value.value"),
]


def group_rows(records: int) -> int:
    """The rows in each row group of a file of so many records."""
    return max(_GROUP_ROWS, -(-records // MAX_GROUPS))


def _conform(records: pa.Table, names: list[str]) -> pa.Table:
    """`records` in today's schema: a field that was added since they were stored is NULL."""
    columns = {name: records[name] for name in records.column_names}
    return evidence.table(columns, len(records)).select(names)


def _opens(path: Path) -> bool:
    try:
        if path.suffix == ".parquet":
            pq.read_metadata(path)
        elif path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        else:
            duckdb.connect(path, read_only=True).close()
    except (FileNotFoundError, ValueError, EOFError, duckdb.Error):
        return False
    return True


class Files:
    """The home's data folder. A file is on disk when the method that wrote it returns."""

    def __init__(self, home: Home, engine: Engine) -> None:
        self.folder = home.data
        self._engine = engine

    def scan(self, names: Iterable[str]) -> str:
        """SQL for the rows of these files."""
        return engine.parquet(self.folder / name for name in names)

    def relation(self, manifest: Manifest, relation: str) -> str:
        """SQL for all the stored rows of `relation`."""
        if relation == "records":
            # Older files may lack a field; the blank one has them all.
            names = [manifest.tables[relation], *manifest.parts(relation)]
            return engine.parquet((self.folder / name for name in names), by_name=True)
        return self.scan(manifest.parts(relation) or [manifest.tables[relation]])

    def ledger(self, manifest: Manifest, name: str) -> str:
        """SQL for all the rows of a ledger, in its declared columns."""
        types = subjects.LEDGERS[name].items()
        if names := manifest.ledgers.get(name):
            columns = ", ".join(
                f'cast("{column}" as {kind}) as "{column}"' for column, kind in types
            )
            return f"(select {columns} from {self.scan(names)})"
        columns = ", ".join(f'cast(null as {kind}) as "{column}"' for column, kind in types)
        return f"(select {columns} limit 0)"

    @contextlib.contextmanager
    def creating(self, relation: str, suffix: str = ".parquet") -> Iterator[Path]:
        path = self.folder / f"{relation}-{uuid.uuid4().hex[:16]}{suffix}"
        try:
            yield path
            durable.sync(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def write_records(self, records: pa.Table) -> str:
        with self.creating("records") as path:
            pq.write_table(
                records,
                path,
                row_group_size=group_rows(len(records)),
                compression="zstd",
                use_dictionary=_REPEATING,
                column_encoding=dict.fromkeys(_RISING, "DELTA_BINARY_PACKED"),
                write_statistics=["signal", *_RISING],
                store_schema=False,
            )
        return path.name

    def read_records(self, name: str | Path) -> pa.Table:
        with pq.ParquetFile(self.folder / name, read_dictionary=["resource"]) as file:
            return _conform(file.read(), evidence.SCHEMA.names)

    def read_fields(self, name: str, groups: Iterable[int] | None = None) -> pa.Table:
        """Row groups of a file of records, by default all, less the columns that no model reads."""
        with pq.ParquetFile(self.folder / name) as file:
            chosen = list(range(file.num_row_groups) if groups is None else groups)
            rows = file.read_row_groups(chosen, columns=evidence.FIELD_COLUMNS)
        return _conform(rows, evidence.FIELD_COLUMNS)

    def write(self, relation: str, select: str) -> tuple[str, int]:
        """Store the rows of `select`. Gives the file's name and the number of rows."""
        with self.creating(relation) as path:
            options = "format parquet, parquet_version v2, compression zstd, compression_level 1"
            rows = self._engine.value(f"copy ({select}) to {engine.literal(path)} ({options})")
        return path.name, rows

    def is_whole(self, manifest: Manifest) -> bool:
        """Whether every derived file can be opened. Evidence that cannot be is an error."""
        kept = {
            *manifest.parts("records"),
            *manifest.archive.values(),
            *itertools.chain(*manifest.ledgers.values()),
        }
        damaged = {name for name in manifest.names() if not _opens(self.folder / name)}
        if lost := sorted(damaged & kept):
            raise SpecmeterError(
                f"{self.folder / lost[0]} is damaged or missing; restore it from a backup."
            )
        return not damaged

    def retire(self, names: Iterable[str]) -> None:
        """Start the grace period of files that the manifest is about to drop."""
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.utime(self.folder / name)

    def sweep(self, manifest: Manifest) -> None:
        """Remove the unlisted files whose grace period is over."""
        listed = set(manifest.names())
        for path in self.folder.iterdir():
            if path.name not in listed and path.stat().st_mtime < time.time() - GRACE_SECONDS:
                path.unlink()
