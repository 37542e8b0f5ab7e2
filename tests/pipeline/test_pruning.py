"""Pruning deletes evidence and changes no total."""

import datetime as dt
import random

import pytest

from specmeter.collector import decoding
from specmeter.instrumentation import names
from specmeter.warehouse import jobs
from tests.support import collisions, corpus, server, shell
from tests.support.telemetry import CLAUDE_CODE, CUMULATIVE, NOON, SONNET, event, point, span, usage

DAY = 86400
MIDNIGHT = dt.datetime.combine(NOON.date() + dt.timedelta(days=1), dt.time.min)
USAGE = "from usage order by all"


def request(at, output):
    attributes = {"session.id": "s", "model": SONNET, "input_tokens": 9, "output_tokens": output}
    return event("api_request", attributes, at=at, scope=CLAUDE_CODE)


def running(at, value):
    attributes = {"session.id": "s", "model": SONNET, "type": "output"}
    options = {"at": at, "temporality": CUMULATIVE, "scope": CLAUDE_CODE}
    return point("claude_code.token.usage", attributes, value, **options)


def test_usage_stays_whole_through_a_rebuild_and_a_second_import(warehouse):
    requests = [r for case in corpus.OTLP_CASES for r in corpus.requests("otlp", case)]
    before = warehouse.load(*requests).rows(USAGE)

    warehouse.do(jobs.Prune(dt.datetime.fromisoformat("2027-01-03")))
    assert warehouse.rows("select 1 from spans union all select 1 from calls") == []
    assert warehouse.rows(USAGE) == before

    warehouse.load(*requests).do(jobs.Rebuild())
    warehouse.do(jobs.Prune(dt.datetime.fromisoformat("2027-01-04")))
    assert warehouse.rows(USAGE) == before


@pytest.mark.parametrize("seed", range(2))
def test_no_horizon_changes_the_usage_of_records_that_collide(warehouse, seed):
    records = collisions.records(random.Random(seed))
    # Some segments hold only what is pruned, some only what stays, and some both.
    records.sort(key=lambda record: decoding.decode([record])["ended_at"][0].value)
    for start in range(0, len(records), 300):
        warehouse.load(*records[start : start + 300])
    before, events = warehouse.rows(USAGE), warehouse.value("select count(*) from events")

    for hours in (1, 3):
        warehouse.do(jobs.Prune(NOON.replace(tzinfo=None) + dt.timedelta(hours=hours)))
        assert warehouse.rows(USAGE) == before
    assert warehouse.value("select count(*) from events") < events


def test_a_conversation_goes_on_across_the_horizon(warehouse):
    where = {names.CONVERSATION_ID: "s", names.BRANCH: "feat/SPEC-A-001"}
    warehouse.load(
        event(names.CONTEXT_EVENT, where, scope=f"{names.HOOK_SCOPE}.claude-code"),
        request(1, 100),
        running(2, 130),
        span("straddles", usage(5, 7, id="m"), at=DAY / 2 - 1, lasts=2),
        event("details", usage(5, 7, id="m"), at=DAY / 2 + 1),
        request(DAY, 200),
        running(DAY + 0.5, 330),
    )

    warehouse.do(jobs.Prune(MIDNIGHT))
    warehouse.load(request(DAY + 1, 400), running(DAY + 2, 750))

    assert warehouse.rows(
        "select spec_id, sum(calls), sum(output_tokens) from usage group by all order by all"
    ) == [("SPEC-A-001", 3, 750), (None, 1, 7)]
    assert warehouse.value("select count(*) from calls") == 2


def test_a_later_switch_of_branch_keeps_no_point_beside_its_archived_self(warehouse):
    def on(branch, at):
        where = {names.CONVERSATION_ID: "s", names.BRANCH: branch}
        return event(names.CONTEXT_EVENT, where, at=at, scope=f"{names.HOOK_SCOPE}.claude-code")

    def added(at, value):
        attributes = {"session.id": "s", "model": SONNET, "type": "output"}
        return point("claude_code.token.usage", attributes, value, at=at, scope=CLAUDE_CODE)

    warehouse.load(on("a", 0), request(1, 100), added(2, 100))
    warehouse.load(on("b", DAY), request(DAY - 60, 200), added(DAY + 2, 200))

    warehouse.do(jobs.Prune(MIDNIGHT))

    assert warehouse.value("select sum(output_tokens) from usage") == 300
    assert warehouse.value("select count(*) from metric_points") == 1


def test_a_series_that_goes_on_loses_nothing_to_its_pruned_remainders(warehouse):
    """Each day a process reports 2,000 more tokens, and itemises half of them an hour before."""
    series = {"gen_ai.token.type": "output", "gen_ai.request.model": SONNET}
    sender = {"resource": {"service.instance.id": "one"}}

    def day(n):
        total = {"at": n * DAY + 1, "temporality": CUMULATIVE, "samples": 2 * n + 2, **sender}
        return (
            span(f"c{n}", usage(0, 1000), trace=f"t{n}", at=n * DAY - 60, **sender),
            point("gen_ai.client.token.usage", series, 2000 * (n + 1), **total),
        )

    before = warehouse.load(*(each for n in range(5) for each in day(n))).rows(USAGE)
    for horizon, days in ((3, (5, 6)), (5, (7,))):
        warehouse.do(jobs.Prune(MIDNIGHT + dt.timedelta(days=horizon)))
        assert warehouse.rows(USAGE) == before

        before = warehouse.load(*(each for n in days for each in day(n))).rows(USAGE)
        assert warehouse.value("select sum(output_tokens) from usage") == 2000 * (days[-1] + 1)


def test_a_call_keeps_the_spec_of_spans_that_ended_before_the_horizon(warehouse):
    warehouse.load(
        span("job", {names.SPEC_ID: "SPEC-A-001"}),
        span("queued", {}, parent="job"),
        span("old", usage(1, 1), parent="job"),
        span("resumed", usage(5, 7), parent="queued", at=2 * DAY),
    )

    warehouse.do(jobs.Prune(MIDNIGHT))

    assert warehouse.rows("select spec_id, output_tokens from spec_usage") == [("SPEC-A-001", 8)]
    assert warehouse.value("select count(*) from spans") == 4


def test_the_command_asks_first(home, tmp_path):
    environment = server.environment(tmp_path, home)

    def specmeter(*arguments, **options):
        return shell.specmeter(environment, *arguments, **options)

    (capture := tmp_path / "old.traces.pb").write_bytes(span("a", usage(5, 7)).body)
    specmeter("import", capture)

    assert specmeter("prune", "--before", "2026-12-11", stdin="n\n").returncode == 1
    assert "future" in specmeter("prune", "--before", "2999-01-01", "--yes").stderr
    assert "Pruned 1 calls" in specmeter("prune", "--before", "2026-12-11", "--yes").stdout
