"""The benchmarks' simulated loads hold what they claim, and their senders deliver it."""

import functools

import pytest

from benchmarks import loads, rig, sending
from benchmarks.simulated_spans import Simulation
from specmeter.warehouse import reader

RECORDS = """
    select (select count(*) from spans) + (select count(*) from events)
        + (select count(*) from metric_points)
"""


def test_the_true_totals_are_what_loads(tmp_path):
    with rig.opened(tmp_path, scale=1) as bench, bench.serving() as served:
        http, grpc = served.running.http_url, served.running.grpc_url
        served.send(bench.shelf.team(3000))
        served.send(loads.one_trace(300), functools.partial(sending.over_grpc, grpc))
        served.send(loads.one_more_span("last"))
        served.send(
            loads.as_json(loads.spans(Simulation(seed=1), 1000, size=10)),
            functools.partial(sending.over_http, http, headers=[sending.JSON]),
        )
        served.settle()
        assert reader.query(served.home, RECORDS).rows == [(served.records,)]

        with pytest.raises(ValueError, match="tokens were sent, but"):
            served.deliver(loads.one_more_span("last"))
