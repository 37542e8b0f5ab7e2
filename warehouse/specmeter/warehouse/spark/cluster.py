"""A workspace on Spark. Its tables are Parquet files in a folder that every machine sees."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession, functions

from specmeter.warehouse.spark import dialect
from specmeter.warehouse.workspace import Workspace

_RECORDS_A_PARTITION = 400_000
_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # A broadcast passes through the driver, so only the tables given to `put` may be one.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.autoBroadcastJoinThreshold": "-1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


class Cluster(Workspace):
    def __init__(self, master: str, folder: Path, records: int) -> None:
        """Connect to `master`, for a job of about so many `records`."""
        builder = SparkSession.builder.master(master).appName("specmeter rebuild")
        builder = builder.config(map={**_SETTINGS, "spark.sql.warehouse.dir": str(folder)})
        self.session = builder.getOrCreate()
        cores = self.session.sparkContext.defaultParallelism
        partitions = max(cores, records // _RECORDS_A_PARTITION)
        self.session.conf.set("spark.sql.shuffle.partitions", partitions)
        self._folder = folder
        self._numbers = itertools.count()
        self._frames: dict[str, DataFrame] = {}

    def close(self) -> None:
        self.session.stop()

    def table(self, name: str, select: str, parameters: Mapping[str, object] | None = None) -> int:
        rows, count = self._kept(name, self._frame(select, parameters))
        self._name(name, rows)
        return count

    def extend(self, name: str, select: str) -> None:
        more, _ = self._kept(name, self._frame(select))
        self._name(name, self._frames[name].unionByName(more, allowMissingColumns=True))

    def view(self, name: str, select: str) -> None:
        self._name(name, self._frame(select))

    def scan(self, name: str, paths: Sequence[Path]) -> None:
        self._name(name, self.session.read.parquet(*map(_uri, paths)))

    def put(self, name: str, rows: pa.Table) -> None:
        pq.write_table(rows, path := self._fresh(name))
        frame = self.session.read.parquet(_uri(path))
        self._name(name, functions.broadcast(frame) if len(rows) else frame.limit(0))

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self._frame(select).collect()]

    def split(self, name: str, by: str) -> Path:
        """Write a relation to a folder with a `part=N` for each value of the Spark SQL `by`."""
        rows = self._frames[name].withColumn("part", functions.expr(by)).repartition("part")
        rows.write.partitionBy("part").parquet(f"file:{(path := self._fresh(name))}")
        return path

    def _frame(self, select: str, parameters: Mapping[str, object] | None = None) -> DataFrame:
        columns = {name: frame.columns for name, frame in self._frames.items()}
        return self.session.sql(dialect.transpile(select, columns, parameters or {}))

    def _kept(self, name: str, frame: DataFrame) -> tuple[DataFrame, int]:
        frame.write.parquet(f"file:{(path := self._fresh(name))}")
        count = sum(pq.read_metadata(file).num_rows for file in path.glob("*.parquet"))
        rows = self.session.read.schema(frame.schema).parquet(_uri(path))
        # Known to be empty, it takes the joins that need it out of later plans.
        return rows if count else rows.limit(0), count

    def _name(self, name: str, frame: DataFrame) -> None:
        self._frames[name] = frame
        frame.createOrReplaceTempView(name)

    def _fresh(self, name: str) -> Path:
        return self._folder / f"{name}-{next(self._numbers)}"


def _uri(path: Path) -> str:
    """Spark reads every path as a glob, and on its default file system."""
    return "file:" + str(path).translate({ord(c): f"\\{c}" for c in "*?[]{}"})
