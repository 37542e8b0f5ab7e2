"""The published database and the files beneath it."""

import itertools
import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from specmeter.collector import loader
from specmeter.instrumentation.budgets.rules import Account
from specmeter.instrumentation.budgets.stores import Ledger
from specmeter.warehouse import inbox, jobs, reader, resolver, schema
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import files, manifest, publisher
from tests.support import corpus, server, shell
from tests.support.telemetry import agent, span, usage
from tests.support.warehouse import age, opened

OUTPUT = "select sum(output_tokens) from usage"


def calls(first, count):
    return [span(f"c{n}", usage(n + 1, 1), trace=f"t{n}") for n in range(first, first + count)]


def test_every_relation_and_column_has_a_comment(warehouse):
    with duckdb.connect(warehouse.home.warehouse, read_only=True) as stock:
        relations = stock.sql("""
            select table_name, comment from duckdb_tables()
            union all select view_name, comment from duckdb_views() where not internal
            union all select column_name, comment from duckdb_columns() where not internal
        """).fetchall()

    assert {"calls", "spec_usage", "cost_usd"} <= {name for name, _ in relations}
    assert [name for name, comment in relations if not comment] == []


def test_a_duckdb_1_client_reads_every_relation(warehouse):
    if not (old := os.environ.get("SPECMETER_TEST_OLD_DUCKDB")):
        pytest.skip("$SPECMETER_TEST_OLD_DUCKDB names no `duckdb` program of version 1")
    warehouse.load(*corpus.requests("otlp", "claude-code-all-signals"))
    names = [relation.name for relation in schema.relations()]

    def ask(sql):
        command = [old, "-readonly", "-bail", "-json", "-no-stdin", warehouse.home.warehouse, sql]
        return json.loads(subprocess.check_output(command, env={}, timeout=120) or "[]")

    assert ask("select version() as version")[0]["version"].startswith("v1.")
    # As text, every column is read and makes valid JSON.
    sizes = [len(ask(f"select cast(columns(*) as varchar) from {name}")) for name in names]
    assert sizes == [len(warehouse.rows(f"from {name}")) for name in names]


def test_readers_see_whole_batches_while_files_are_written_and_merged(warehouse):
    warehouse.load(*calls(0, 10))
    seen, is_done = set(), threading.Event()

    def read():
        both = f"select ({OUTPUT}), (select count(*) from calls), (select count(*) from spans)"
        while not is_done.wait(0.05):
            try:
                seen.update(warehouse.rows(both))
            except SpecmeterError as error:
                seen.add(str(error))

    reading = threading.Thread(target=read)
    with reader.connect(warehouse.home) as early:
        reading.start()
        for batch in range(1, 10):
            warehouse.load(*calls(10 * batch, 10))
        is_done.set()
        reading.join()
        assert early.sql("select count(*) from calls").fetchall() == [(10,)]

    assert len(seen) > 1
    assert seen <= {(n, n, n) for n in range(10, 101, 10)}
    assert len(manifest.load(warehouse.home).segments) < 10


def test_a_stock_client_opens_the_warehouse_while_it_is_replaced_without_pause(warehouse):
    path, is_done = warehouse.home.warehouse, threading.Event()
    editions = []
    for first, count in ((0, 1), (1, 50)):
        warehouse.load(*calls(first, count))
        editions.append(path.read_bytes())

    def replace():
        for edition in itertools.cycle(editions):
            with files.Files(warehouse.home).publishing() as draft:
                draft.write_bytes(edition)
            if is_done.is_set():
                return

    def read():
        with duckdb.connect(path, read_only=True) as stock:
            return stock.execute("select sum(calls) from warehouse.spec_usage").fetchone()[0]

    with ThreadPoolExecutor() as pool:
        replacing = pool.submit(replace)
        try:
            seen = {read() for _ in range(80)}
        finally:
            is_done.set()
        replacing.result()

    assert seen == {1, 51}


def test_a_second_connection_in_one_process_sees_the_latest_batch(warehouse):
    warehouse.load(*calls(0, 1))
    with duckdb.connect(warehouse.home.warehouse, read_only=True) as early:
        warehouse.load(*calls(1, 1))
        with duckdb.connect(warehouse.home.warehouse, read_only=True) as late:
            assert [client.sql(OUTPUT).fetchall() for client in (early, late)] == [[(1,)], [(2,)]]


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (files.Files, "write"),
        (manifest, "save"),
        (publisher.Publisher, "publish"),
        (Path, "unlink"),
    ],
    ids=["writing files", "committing", "publishing", "emptying the inbox"],
)
def test_a_loader_that_dies_at_any_step_loses_and_repeats_nothing(home, monkeypatch, owner, step):
    original = getattr(owner, step)

    def die(*arguments, **options):
        if owner is Path and arguments[0].suffix != inbox.REQUESTS_SUFFIX:
            return original(*arguments, **options)
        raise OSError("no space left")

    with opened(home) as warehouse, monkeypatch.context() as broken:
        warehouse.load(span("a", usage(10, 1), parent="run"))
        broken.setattr(owner, step, die)
        with pytest.raises(OSError, match="no space left"):
            warehouse.load(span("b", usage(20, 2), parent="run"), span("run", agent("lead")))

    loader.drain(home)

    assert reader.query(home, "select agent, output_tokens from spec_usage").rows == [("lead", 3)]


def test_a_batch_that_fails_leaves_no_file_behind(home, monkeypatch):
    inbox.post(home, calls(0, 1))
    loader.drain(home)
    inbox.post(home, calls(1, 1))
    before = set(home.data.glob("*.parquet"))

    def fail(*_):
        raise OSError("no space left")

    monkeypatch.setattr(resolver.Resolver, "price", fail)
    with pytest.raises(OSError, match="no space left"):
        loader.drain(home)

    assert set(home.data.glob("*.parquet")) == before


def test_small_segments_are_merged_after_batches_that_touch_nothing_stored(warehouse):
    for batch in range(8):
        warehouse.load(span(f"plain{batch}", {}, trace=f"t{batch}"))

    assert len(manifest.load(warehouse.home).segments) == 1
    assert warehouse.value("select count(*) from spans") == 8


def test_a_home_can_be_moved_to_any_path(home, tmp_path):
    inbox.post(home, calls(0, 3))
    loader.drain(home)

    moved = Home(home.path.rename(tmp_path / "it's [new] a=b *"))
    loader.catch_up(moved)

    assert reader.query(moved, OUTPUT).rows == [(3,)]


def test_replaced_files_are_removed_only_after_the_grace_period(home):
    for batch in ([span("a", usage(10, 1), parent="run")], [span("run", agent("lead"))]):
        inbox.post(home, batch)
        loader.drain(home)
    listed = set(manifest.load(home).names())
    replaced = home.warehouse.resolve()
    assert any(path.name not in listed for path in home.data.glob("calls-*"))

    age(home)
    inbox.post(home, [])
    loader.drain(home)

    # The publication that was just replaced stays, for a client that is opening it.
    kept = {path.name for path in home.data.iterdir()} - listed
    assert replaced.name in kept
    assert {name.partition(".")[0] for name in kept} == {"warehouse"}
    assert reader.query(home, OUTPUT).rows == [(1,)]


def test_files_that_the_last_publication_still_names_get_their_grace(home):
    with opened(home) as warehouse:
        for batch in range(8):
            warehouse.load(*calls(batch, 1))
    age(home)  # The files were merged, and the loader then stopped for long.

    with reader.connect(home) as early:
        loader.submit(home, jobs.Refresh())
        assert early.sql(OUTPUT).fetchall() == [(8,)]


def test_a_newer_format_is_refused_untouched(home, tmp_path):
    home.manifest.write_text('{"format": 2, "segments": "changed"}')
    (capture := tmp_path / "a.traces.pb").write_bytes(calls(0, 1)[0].body)
    before = {path: path.stat().st_mtime_ns for path in home.path.rglob("*")}

    for command in ("report", "rebuild", "serve --http-port=0 --grpc-port=0", f"import {capture}"):
        refused = shell.specmeter(server.environment(tmp_path, home), *command.split())
        assert "newer specmeter" in refused.stderr

    assert {path: path.stat().st_mtime_ns for path in home.path.rglob("*")} == before


def test_a_lost_manifest_is_refused_and_the_telemetry_can_be_recovered(home, tmp_path):
    inbox.post(home, calls(0, 3))
    loader.drain(home)
    home.manifest.unlink()
    with pytest.raises(SpecmeterError, match="is missing"):
        loader.catch_up(home)

    fresh = Home(tmp_path / "fresh")
    loader.merge(fresh, [home], None, None)

    assert reader.query(fresh, OUTPUT).rows == [(3,)]


def test_damaged_results_are_derived_again_but_damaged_evidence_is_an_error(home):
    inbox.post(home, calls(0, 3))
    loader.drain(home)
    (segment,) = manifest.load(home).segments

    (home.data / segment.files["usage"]).write_bytes(b"PAR")
    inbox.post(home, calls(3, 1))
    loader.drain(home)
    assert reader.query(home, OUTPUT).rows == [(4,)]
    with Ledger(home.path) as budgets:
        assert budgets.spend(Account("", "", "", "")).tokens == 1 + 2 + 3 + 4 + 4

    (home.data / segment.files["records"]).write_bytes(b"PAR")
    with pytest.raises(SpecmeterError, match=segment.files["records"]):
        loader.submit(home, jobs.Rebuild())
