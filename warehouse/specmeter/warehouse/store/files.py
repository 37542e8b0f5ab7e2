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
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store.manifest import Manifest

# An open client keeps reading the files of its snapshot.
GRACE_SECONDS = 3600
# It holds the publication itself open, so that one need only outlast the opening.
_PUBLICATION_GRACE_SECONDS = 10
# A client names the database after what comes before the first dot.
_PUBLICATION = "warehouse.edition"

# The index names a row group in four bits.
MAX_GROUPS = 16
_GROUP_ROWS = 32768

_DERIVED_FORMAT = (
    "format parquet, parquet_version v2, compression zstd, compression_level 1,"
    " dictionary_size_limit 2000"
)
_RISING = ("seq", "started_at", "ended_at")
_IDS = (
    *("record_id", "trace_id", "span_id", "parent_span_id"),
    *("response_id", "request_id", "tool_call_id", "arguments_hash"),
)
_COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "total_tokens")
_ENCODINGS = {
    **dict.fromkeys(_RISING, "DELTA_BINARY_PACKED"),
    **dict.fromkeys(_IDS, "DELTA_LENGTH_BYTE_ARRAY"),
    **dict.fromkeys(_COUNTS, "PLAIN"),
}
_REPEATING = [
    *(name for name in evidence.SCHEMA.names if name not in _ENCODINGS),
    *("attributes.key_value.key", "attributes.key_value.value"),
]


def group_rows(records: int) -> int:
    """The rows in each row group of a file of so many records."""
    return max(_GROUP_ROWS, -(-records // MAX_GROUPS))


def read_records(path: Path) -> pa.Table:
    with pq.ParquetFile(path, read_dictionary=["resource"]) as file:
        return _conform(file.read(), evidence.SCHEMA.names)


def _conform(records: pa.Table, names: list[str]) -> pa.Table:
    """`records` in today's schema: a field that their file lacks is NULL."""
    columns = {name: records[name] for name in records.column_names}
    return evidence.table(columns, len(records)).select(names)


def opens(path: Path) -> bool:
    """Whether a data file is there and not torn."""
    try:
        if path.suffix == ".parquet":
            pq.read_metadata(path)
        elif path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        else:
            duckdb.connect(path, read_only=True).close()
    except OSError, ValueError, EOFError, duckdb.Error:
        return False
    return True


class Files:
    """The home's data folder. A file is on disk when the method that wrote it returns."""

    def __init__(self, home: Home) -> None:
        self.folder = home.data
        self._home = home
        self._uncommitted: set[str] = set()

    def scan(self, names: Iterable[str]) -> str:
        """SQL for the rows of these files."""
        return engine.parquet(self.folder / name for name in names)

    def paths(self, manifest: Manifest, relation: str) -> list[Path]:
        """The files of a derived relation; if it has no rows, the blank one."""
        return [self.folder / n for n in manifest.parts(relation) or [manifest.tables[relation]]]

    def relation(self, manifest: Manifest, relation: str) -> str:
        """SQL for all the stored rows of a derived relation."""
        return engine.parquet(self.paths(manifest, relation))

    def records(self, manifest: Manifest, by_name: str = "true") -> str:
        """SQL for all the records. A file may lack a field; the blank one has them all."""
        names = [manifest.tables["records"], *manifest.parts("records")]
        return engine.parquet((self.folder / name for name in names), by_name=by_name)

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
        except BaseException as error:
            path.unlink(missing_ok=True)
            if isinstance(error, duckdb.IOException):
                raise OSError(str(error)) from error
            raise
        self._uncommitted.add(path.name)

    @contextlib.contextmanager
    def publishing(self) -> Iterator[Path]:
        """A new file, which `warehouse.duckdb` then links to.

        DuckDB 2 opens a database once for its header and again for the rest, so it could mix two
        files that were renamed over each other. A link it follows only once.
        """
        with self.creating(_PUBLICATION, ".duckdb") as path:
            yield path
            # Without write permission, nobody stores work in a file that gets replaced.
            path.chmod(0o440)
        replaced, link = self._published(), self._home.scratch / self._home.warehouse.name
        link.symlink_to(path.relative_to(self._home.path))
        self._uncommitted.discard(path.name)
        link.replace(self._home.warehouse)
        self._retire([replaced])

    def write_records(self, records: pa.Table) -> str:
        """Store records. The fields that none of them has are left out; a blank file has all."""
        empty = [name for name in records.column_names if records[name].null_count == len(records)]
        records = records.drop_columns(empty if len(records) else [])
        with self.creating("records") as path:
            pq.write_table(
                records,
                path,
                row_group_size=group_rows(len(records)),
                compression="zstd",
                use_dictionary=_REPEATING,
                column_encoding=_ENCODINGS,
                write_statistics=["signal", *_RISING],
                store_schema=False,
            )
        return path.name

    def read_fields(self, name: str, groups: Iterable[int] | None = None) -> pa.Table:
        """Row groups of a file of records, by default all, less the columns that no model reads."""
        with pq.ParquetFile(self.folder / name) as file:
            chosen = list(range(file.num_row_groups) if groups is None else groups)
            rows = file.read_row_groups(chosen, columns=evidence.FIELD_COLUMNS)
        return _conform(rows, evidence.FIELD_COLUMNS)

    def write(self, work: Duck, relation: str, select: str) -> tuple[str, int]:
        """Store the rows of `select`. Gives the file's name and the number of rows."""
        with self.creating(relation) as path:
            rows = work.value(f"copy ({select}) to {engine.literal(path)} ({_DERIVED_FORMAT})")
        return path.name, rows

    def damaged(self, manifest: Manifest, names: Iterable[str]) -> set[str]:
        """The derived files among `names` that cannot be opened. Such evidence is an error."""
        kept = {
            *manifest.parts("records"),
            *manifest.archive.values(),
            *itertools.chain(*manifest.ledgers.values()),
        }
        damaged = {name for name in names if not opens(self.folder / name)}
        if lost := sorted(damaged & kept):
            raise SpecmeterError(
                f"{self.folder / lost[0]} cannot be read; copy it back from a backup."
            )
        return damaged

    def hand_over(self, old: Manifest, new: Manifest) -> None:
        """Call before `new` is saved in place of `old`."""
        durable.sync(self.folder)
        listed = set(new.names())
        self._uncommitted -= listed
        self._retire(set(old.names()) - listed)

    def discard(self) -> None:
        """Remove what was written for no manifest, so that failed attempts do not fill the disk."""
        while self._uncommitted:
            (self.folder / self._uncommitted.pop()).unlink(missing_ok=True)

    def resume(self, manifest: Manifest) -> None:
        """Make room before the first write. What the last publication may name stays."""
        if self._home.warehouse.exists():
            published_at = self._home.warehouse.lstat().st_mtime
            self._retire(n for n, at in self._unlisted(manifest).items() if at >= published_at)
        self.sweep(manifest)

    def sweep(self, manifest: Manifest) -> None:
        """Remove the unlisted files whose grace period is over."""
        unlisted = self._unlisted(manifest)
        self._uncommitted.intersection_update(unlisted)
        for name, retired_at in unlisted.items():
            grace = _PUBLICATION_GRACE_SECONDS if name.startswith(_PUBLICATION) else GRACE_SECONDS
            if retired_at < time.time() - grace:
                (self.folder / name).unlink()

    def _unlisted(self, manifest: Manifest) -> dict[str, float]:
        """The files that are not in use, each with the start of its grace period."""
        listed, found = {*manifest.names(), self._published()}, {}
        for path in self.folder.iterdir():
            # The next batch may be writing, and removes a file that turns out empty.
            with contextlib.suppress(FileNotFoundError):
                if path.name not in listed:
                    found[path.name] = path.stat().st_mtime
        return found

    def _retire(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.utime(self.folder / name)

    def _published(self) -> str:
        return self._home.warehouse.resolve().name
