"""Where the models run: all that resolving asks of DuckDB, or of Spark."""

import abc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from specmeter.warehouse.engine import model


class Workspace(abc.ABC):
    """Named relations, made from SELECTs in DuckDB's dialect. A new one replaces its namesake."""

    @abc.abstractmethod
    def table(self, name: str, select: str, parameters: Mapping[str, object] | None = None) -> int:
        """Keep the rows of `select` under `name`, and count them."""

    @abc.abstractmethod
    def extend(self, name: str, select: str) -> None:
        """Add the rows of `select` to a table. The columns that it lacks are NULL."""

    @abc.abstractmethod
    def view(self, name: str, select: str) -> None: ...

    @abc.abstractmethod
    def scan(self, name: str, paths: Sequence[Path]) -> None:
        """Make `name` a view of these Parquet files."""

    @abc.abstractmethod
    def put(self, name: str, rows: pa.Table) -> None:
        """Keep a small table under `name`."""

    @abc.abstractmethod
    def rows(self, select: str) -> list[tuple[Any, ...]]: ...

    def value(self, select: str) -> Any:
        return self.rows(select)[0][0]

    def build(self, *models: str) -> None:
        """Run each model in turn, keeping its rows under its name."""
        for name in models:
            self.table(name.rpartition("/")[2], model(name))
