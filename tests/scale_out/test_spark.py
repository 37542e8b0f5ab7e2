"""A Spark of several processes gives the rows that DuckDB gives, and that one collector would."""

import datetime as dt
import json
import random
import re
import shutil
from types import SimpleNamespace

import pytest

from benchmarks.simulated_spans import Simulation
from specmeter.collector import loader
from specmeter.warehouse import inbox, jobs
from specmeter.warehouse.home import Home
from specmeter.warehouse.store.manifest import Assignment
from tests.support import collisions, corpus, server, shell
from tests.support.warehouse import snapshot

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")

MASTER = "local-cluster[2,1,2048]"
SETTINGS = """
[specs]
patterns = ['ma[a-z]n']

[[team]]
name = "Simulated"
spec = "SPEC-S*"

[[billing]]
account = "seats"
plan = "max"
service = "codex"
"""
# Midnight there falls among the colliding records.
NIGHTS = [["--until", "2026-12-10"], ["--since", "2026-12-11"]]
ZONE = ["--tz", "Pacific/Noumea"]


def filled(path, requests=(), job=None):
    home = Home(path)
    home.create()
    home.settings.write_text(SETTINGS)
    inbox.post(home, requests)
    loader.submit(home, job or jobs.Refresh())
    return home


def merged(home, collectors, *options, **variables):
    sources = (word for collector in collectors for word in ("--from", collector.path))
    environment = server.environment(home.path.parent, home, **variables)
    done = shell.specmeter(environment, "rebuild", *sources, *options, timeout=1800)
    assert done.returncode == 0, done.stderr[-4000:]
    return snapshot(home)


def broadcasts(plan, is_broadcast=False):
    """The relations that a plan of Spark's reads into a broadcast."""
    is_broadcast |= plan["nodeName"] == "BroadcastExchange"
    if is_broadcast and plan["nodeName"].startswith("Scan parquet"):
        yield re.sub(r".*/scratch/spark/(\w+).*", r"\1", plan["metadata"]["Location"])
    for child in plan["children"]:
        yield from broadcasts(child, is_broadcast)


@pytest.fixture
def fleet(tmp_path):
    """The corpus and simulated data at random over three collectors, a tenth of it twice."""
    chance, simulation = random.Random(7), Simulation()
    cases = [("otlp", corpus.OTLP_CASES), ("transcripts", corpus.TRANSCRIPT_CASES)]
    requests = [
        *(r for source, names in cases for name in names for r in corpus.requests(source, name)),
        *(inbox.Request("traces", body) for body in simulation.requests(20_000, size=7)),
        *collisions.records(chance),
    ]
    shares = [[], [], []]
    for request in requests + chance.sample(requests, len(requests) // 10):
        chance.choice(shares).append(request)
    at = dt.datetime(2027, 1, 1)  # noqa: DTZ001
    assign = jobs.Assign(
        Assignment(assignment_id="a", spec_id="SPEC-X-001", conversation_id="c1-0", assigned_at=at)
    )
    return SimpleNamespace(
        collectors=[filled(tmp_path / f"at {n}", share, assign) for n, share in enumerate(shares)],
        whole=snapshot(filled(tmp_path / "whole", requests, assign)),
        simulation=simulation,
    )


def test_both_engines_give_identical_rows_night_after_night(fleet, tmp_path):
    events = tmp_path / "events"
    events.mkdir()
    (tmp_path / "spark-defaults.conf").write_text(
        f"spark.eventLog.enabled true\nspark.eventLog.dir {events}\nspark.eventLog.compress false\n"
        "spark.sql.maxMetadataStringLength 1000\n"
    )
    duck, spark = filled(tmp_path / "duck"), filled(tmp_path / "it's [on] spark")

    for night in NIGHTS:
        expected = merged(duck, fleet.collectors, *night, *ZONE)
        options = [*night, *ZONE, "--spark", MASTER]
        found = merged(spark, fleet.collectors, *options, SPARK_CONF_DIR=str(tmp_path))
        assert len(expected["calls"]) > fleet.simulation.calls
        assert (expected == fleet.whole) == (night is NIGHTS[-1])
        for relation, rows in expected.items():
            assert found[relation] == rows, relation

    lines = (line for path in events.rglob("events_*") for line in path.read_text().splitlines())
    plans = (json.loads(line)["sparkPlanInfo"] for line in lines if '"sparkPlanInfo"' in line)
    through_driver = {relation for plan in plans for relation in broadcasts(plan)}
    small = {"scopes", "roles", "token_types", "rules", "assignments", "models", "prices"}
    assert "models" in through_driver
    assert through_driver <= small


def test_a_cluster_that_cannot_be_had_is_named_and_changes_nothing(tmp_path):
    home = filled(tmp_path / "home", corpus.requests("otlp", "anthropic-sdk"))
    before = home.manifest.read_bytes()

    failed = shell.specmeter(server.environment(tmp_path, home), "rebuild", "--spark", "local[x]")

    assert failed.returncode == 1
    assert "Could not parse Master URL" in failed.stderr.partition("Spark failed")[2]
    assert home.manifest.read_bytes() == before
