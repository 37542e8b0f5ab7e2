"""The SQL files, and the pieces of SQL that are put around them."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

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
    """A user's pattern with `*`, for `lower(...) like lower(...) escape '!'`."""
    return pattern.translate(str.maketrans({"*": "%", "%": "!%", "_": "!_", "!": "!!"}))


def parquet(paths: Iterable[Path], *, by_name: str = "false") -> str:
    """A relation over exactly these files. `by_name` is SQL for whether their columns differ."""
    # DuckDB reads every path as a glob, and a folder named `a=b` as a column.
    escaped = (str(path).translate({ord(c): f"[{c}]" for c in "*?["}) for path in paths)
    options = f"hive_partitioning = false, union_by_name = {by_name}"
    return f"read_parquet([{', '.join(map(literal, escaped))}], {options})"
