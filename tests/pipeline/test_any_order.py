"""Any order, batching and repetition of input gives the rows of one rebuild."""

import datetime as dt
import itertools
import random

import pytest

from specmeter.collector import batches
from specmeter.instrumentation import names
from specmeter.warehouse import inbox, jobs
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import index
from specmeter.warehouse.store.manifest import Assignment
from tests.support import collisions
from tests.support.telemetry import NOON, span, usage
from tests.support.warehouse import opened


@pytest.mark.parametrize("seed", range(4))
def test_any_order_batching_and_repetition_equals_one_rebuild(
    warehouse, tmp_path, seed, monkeypatch
):
    chance = random.Random(seed)
    records = collisions.records(chance)
    with opened(Home(tmp_path / "rebuilt")) as rebuilt:
        rebuilt.load(*records).do(jobs.Rebuild())
        expected = rebuilt.snapshot()
    arrivals = records + chance.sample(records, len(records) // 4)
    chance.shuffle(arrivals)
    cuts = [0, *sorted(chance.sample(range(len(arrivals)), 11)), len(arrivals)]

    if seed % 2:
        # As under a backlog: batches overlap, hold open traces back and look up many keys.
        monkeypatch.setattr(index, "_MANY_KEYS", 0)
        monkeypatch.setattr(index, "_RECORDS_AT_ONCE", 300)
        monkeypatch.setattr(batches, "_BATCH_RECORDS", 140)
        monkeypatch.setattr(batches, "_DECODED_AT_ONCE_BYTES", 10_000)
        for start, end in itertools.pairwise(cuts):
            inbox.post(warehouse.home, arrivals[start:end])
        warehouse.load()
    else:
        for start, end in itertools.pairwise(cuts):
            warehouse.load(*arrivals[start:end])

    assert len(expected["calls"]) > 200
    assert not inbox.waiting(warehouse.home)
    for relation, rows in warehouse.snapshot().items():
        assert rows == expected[relation], relation


def test_each_kind_of_assignment_reaches_what_a_rebuild_does(warehouse):
    records = collisions.records(random.Random(5), worlds=25)
    named = {"user.email": "dev@example.com", names.REPOSITORY: "shop"}
    records += [
        span("root", named, trace="own"),
        span("call", usage(1, 1), parent="root", trace="own"),
    ]
    random.Random(5).shuffle(records)
    for start in range(3):
        warehouse.load(*records[start::3])
    spawned = "select conversation_id from calls where service = 'codex' and agent <> 'main'"
    noon = NOON.replace(tzinfo=None)
    terms = [
        {"since": noon, "until": noon + dt.timedelta(hours=1)},
        {"conversation_id": warehouse.value(f"{spawned} order by 1 limit 1")},
        {"branch": "SPEC-B-001", "since": noon},
        {"user_name": "dev@example.com"},
        {"repository": "shop"},
    ]

    for number, term in enumerate(terms):
        at, spec = noon + dt.timedelta(days=number), f"SPEC-X-00{number}"
        warehouse.do(
            jobs.Assign(Assignment(assignment_id=spec, spec_id=spec, assigned_at=at, **term))
        )
        assert warehouse.rows(f"from usage where spec_id = '{spec}'"), term
    warehouse.do(jobs.Undo("SPEC-X-004", noon))
    found = warehouse.snapshot()

    warehouse.do(jobs.Rebuild())
    assert found == warehouse.snapshot()
