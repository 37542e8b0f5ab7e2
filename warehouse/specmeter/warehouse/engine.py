"""The writer's in-memory DuckDB, and the SQL files that it runs."""

import functools
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import duckdb

SQL = Path(__file__).parent / "sql"

# Users' servers are often offline, and nothing may phone home.
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}


@functools.cache
def model(name: str) -> str:
    """The SELECT in `sql/<name>.sql`."""
    return (SQL / f"{name}.sql").read_text()


def over(select: str, **inputs: str) -> str:
    """`select`, reading each of `inputs` where it names that relation."""
    bindings = ", ".join(f"{name} as (select * from {source})" for name, source in inputs.items())
    return f"with {bindings} select * from ({select})"


def literal(text: object) -> str:
    """`text` as a SQL string, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def like(pattern: str) -> str:
    """A user's pattern with `*`, for `lower(...) like ... escape '!'`."""
    return pattern.lower().translate(str.maketrans({"*": "%", "%": "!%", "_": "!_", "!": "!!"}))


def parquet(paths: Iterable[Path], *, by_name: bool = False) -> str:
    """A relation over exactly these files."""
    # DuckDB reads every path as a glob, and a folder named `a=b` as a column.
    escaped = (str(path).translate({ord(c): f"[{c}]" for c in "*?["}) for path in paths)
    options = f"hive_partitioning = false, union_by_name = {by_name}"
    return f"read_parquet([{', '.join(map(literal, escaped))}], {options})"


class Engine:
    """One database. What does not fit in memory spills to `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._threads = threading.local()
        self._database = duckdb.connect(
            config={
                **OFFLINE,
                "temp_directory": str(scratch),
                "preserve_insertion_order": False,
                "enable_external_file_cache": False,
                # Joins run as written, hashing the right side. The planner cannot tell the size
                # of an Arrow batch, and would often hash the wide side.
                "disabled_optimizers": "join_order,build_side_probe_side",
            }
        )
        # A table is scanned by one thread per row group, and a batch would fill only one.
        self._database.execute("attach ':memory:' as work (row_group_size 32768)")

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """This thread's connection. All of them see the same tables."""
        if not hasattr(self._threads, "connection"):
            self._threads.connection = self._database.cursor()
            self._threads.connection.execute("use work")
        connection: duckdb.DuckDBPyConnection = self._threads.connection
        return connection

    def close(self) -> None:
        self._database.close()

    def run(self, sql: str, parameters: Mapping[str, object] | None = None) -> Any:
        return self.connection.execute(sql, parameters)

    def value(self, sql: str) -> Any:
        """The one value that `sql` selects."""
        return self.run(sql).fetchall()[0][0]

    def table(self, name: str, select: str, parameters: Mapping[str, object] | None = None) -> int:
        """Keep the rows of `select` under `name`, and count them."""
        ((count,),) = self.run(f"create or replace table {name} as {select}", parameters).fetchall()
        return int(count)

    def view(self, name: str, select: str) -> None:
        self.run(f"create or replace view {name} as {select}")

    def build(self, *models: str) -> None:
        """Run each model in turn, keeping its rows under its name."""
        for name in models:
            self.table(name.rpartition("/")[2], model(name))

    def put(self, name: str, rows: object) -> None:
        """Keep an Arrow table under `name`."""
        self.connection.register("given", rows)
        self.table(name, "select * from given")
        self.connection.unregister("given")
