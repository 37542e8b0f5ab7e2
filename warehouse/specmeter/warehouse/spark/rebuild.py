"""Adds records to a home as one batch, on a cluster.

Spark runs the models, which join records across all chunks. Executors read and write the home's
files and run the analyses, which need one conversation at a time. The driver holds only lists
of files, scopes and models.
"""

import contextlib
import itertools
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from specmeter.warehouse import evidence, subjects
from specmeter.warehouse.batch import Batch
from specmeter.warehouse.engine import model
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.merging import Chunk
from specmeter.warehouse.resolver import Resolver
from specmeter.warehouse.spark import tasks
from specmeter.warehouse.spark.cluster import Cluster
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Segment
from specmeter.warehouse.store.segments import DERIVED

_RECORDS_A_BUCKET = 400_000
_THREAD = "coalesce(conversation_id, hex(trace_id), cast(seq as string))"


def run(
    master: str,
    job: tasks.Job,
    chunks: Sequence[Chunk],
    resolver: Resolver,
    store_prices: Callable[[], None],
) -> None:
    """Add `chunks` to `job.stored`. `store_prices` puts the resolver's prices there too."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # Spark's ports ask for no login.
    logging.getLogger("SQLQueryContextLogger").disabled = True  # It repeats errors as JSON.
    records = sum(chunk.size for chunk in chunks)
    job.folder.mkdir()
    try:
        with contextlib.closing(Cluster(master, job.folder, records)) as cluster:
            if news := _take(cluster, job, chunks):
                batch = _resolve(cluster, job, news, resolver)
                store_prices()
                _analyse(cluster, job, buckets=records // _RECORDS_A_BUCKET + 1)
                _write(cluster, job, news, list(batch.amendments(job.stored)))
    except (PySparkException, Py4JError) as error:
        raise SpecmeterError(f"Spark failed, and the home is as it was. {_cause(error)}") from error
    finally:
        shutil.rmtree(job.folder, ignore_errors=True)


def _take(cluster: Cluster, job: tasks.Job, chunks: Sequence[Chunk]) -> list[Segment]:
    firsts = itertools.accumulate((chunk.size for chunk in chunks), initial=job.stored.end)
    taken = _each(cluster, lambda pair: job.take(*pair), list(zip(firsts, chunks, strict=False)))
    return [segment for segment in taken if segment]


def _resolve(cluster: Cluster, job: tasks.Job, news: list[Segment], resolver: Resolver) -> Batch:
    for name in ("taken", "related"):
        cluster.scan(name, [job.path(name, segment.first) for segment in news])
    fields = ", ".join(evidence.FIELD_COLUMNS)
    cluster.view("records", f"select {fields} from taken union all select distinct * from related")
    cluster.table("restaged", "select distinct seq from related")
    resolver.learn_scopes(scope for (scope,) in cluster.rows("select distinct scope from records"))
    resolver.lend(cluster)
    cluster.build("staged")
    if cluster.table("resends", model("incremental/resends")):
        cluster.table("staged", "from staged anti join resends using (seq)")

    batch = Batch(cluster, Files(job.home), resolver)
    batch.resolve(job.stored)
    batch.settle(job.stored)
    resolver.learn_models(cluster, ["merged_calls"])
    resolver.lend(cluster)
    resolver.price(cluster)
    cluster.table("calls", "from calls")
    batch.gather()
    return batch


def _analyse(cluster: Cluster, job: tasks.Job, buckets: int) -> None:
    inputs = ("calls", "tool_calls", "earlier_calls", "earlier_tool_calls")
    split = {name: cluster.split(name, f"pmod(hash({_THREAD}), {buckets})") for name in inputs}
    _each(cluster, lambda bucket: job.analyse(bucket, split), range(buckets))
    for relation in subjects.STORED:
        cluster.scan(relation, [job.path(relation, bucket) for bucket in range(buckets)])


def _write(
    cluster: Cluster, job: tasks.Job, news: list[Segment], amendments: list[tuple[str, str]]
) -> None:
    resolved = {name for _, name in amendments}
    names = (*DERIVED, "resends", *resolved)
    split = {name: cluster.split(name, f"seq div {tasks.BLOCK}") for name in names}
    touched = [
        segment
        for segment in job.stored.segments
        if any((split[n] / f"part={b}").exists() for n in resolved for b in tasks.blocks(segment))
    ]
    amended = _each(cluster, lambda segment: job.amend(segment, split, amendments), touched)
    written = _each(cluster, lambda segment: job.write(segment, split), news)
    latest = {s.first: s for s in (*job.stored.segments, *amended, *written) if s}
    job.stored.segments = list(latest.values())


def _each[Item, Result](
    cluster: Cluster, task: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Run `task` on the executors, once for each of `items`."""
    context = cluster.session.sparkContext
    return context.parallelize(items, len(items)).map(task).collect() if items else []


def _cause(error: Exception) -> str:
    """The message, less the stacks and query plans that Spark adds to it."""
    first, *rest = str(error).strip().splitlines()
    causes = (line for line in rest if re.search(r"^[^\s'+].*(Error|Exception): ", line))
    return "\n".join(dict.fromkeys([first, *causes]))
