"""Any order, batching and repetition of input gives the rows of one rebuild."""

import itertools
import random

import pytest

from specmeter.collector import batches
from specmeter.warehouse import inbox, jobs
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import index
from tests.support import collisions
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
