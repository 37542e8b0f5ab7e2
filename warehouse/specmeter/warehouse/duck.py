"""The writer's in-memory DuckDB."""

import functools
import os
import threading
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from specmeter.warehouse.engine import OFFLINE, parquet
from specmeter.warehouse.workspace import Workspace

# Parsing the models would be a tenth of a small batch's time.
_parsed = functools.lru_cache(128)(duckdb.extract_statements)


class Duck(Workspace):
    """One schema of a database. Any thread may use it."""

    def __init__(self, database: duckdb.DuckDBPyConnection, schema: str = "main") -> None:
        self._database = database
        self._schema = schema
        self._connections: dict[int, duckdb.DuckDBPyConnection] = {}

    @classmethod
    def open(cls, scratch: Path) -> Self:
        """A new database. What does not fit in memory spills to `scratch`."""
        database = duckdb.connect(
            config={
                **OFFLINE,
                # Two batches are at work at once, and a query gains little from a second thread.
                "threads": max(1, (os.process_cpu_count() or 1) // 2),
                "temp_directory": str(scratch),
                "preserve_insertion_order": False,
                "enable_external_file_cache": False,
                # Joins run as written, hashing the right side. The planner cannot tell the size
                # of an Arrow batch, and would often hash the wide side.
                "disabled_optimizers": "join_order,build_side_probe_side",
            }
        )
        # A table is scanned by one thread per row group, and a batch would fill only one.
        database.execute("attach ':memory:' as work (row_group_size 32768)")
        return cls(database)

    def branch(self) -> Duck:
        """A workspace with tables of its own, which also sees those of the main one."""
        schema = f"batch_{uuid.uuid4().hex}"
        self.run(f"create schema {schema}")
        return Duck(self._database, schema)

    def close(self) -> None:
        if self._schema == "main":
            self._database.close()
        else:
            self.run(f"drop schema {self._schema} cascade")
            for connection in self._connections.values():
                connection.close()

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """This thread's connection."""
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self._database.cursor()
            self._connections[thread].execute(f"set search_path = 'work.{self._schema},work.main'")
        return self._connections[thread]

    def run(self, sql: str, parameters: Mapping[str, object] | None = None) -> Any:
        return self.connection.execute(sql, parameters)

    def table(self, name: str, select: str, parameters: Mapping[str, object] | None = None) -> int:
        (statement,) = _parsed(f"create or replace table {name} as {select}")
        ((count,),) = self.connection.execute(statement, parameters).fetchall()
        return int(count)

    def extend(self, name: str, select: str) -> None:
        self.run(f"insert into {name} by name {select}")

    def view(self, name: str, select: str) -> None:
        self.run(f"create or replace view {name} as {select}")

    def scan(self, name: str, paths: Sequence[Path]) -> None:
        self.view(name, f"from {parquet(paths)}")

    def put(self, name: str, rows: pa.Table) -> None:
        self.connection.register("given", rows)
        self.table(name, "from given")
        self.connection.unregister("given")

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = self.run(select).fetchall()
        return rows
