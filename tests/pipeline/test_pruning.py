"""Pruning deletes evidence and changes no total."""

import datetime as dt

from specmeter.instrumentation import names
from specmeter.warehouse import jobs
from tests.support import corpus, server, shell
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


def test_the_command_asks_first(home, tmp_path):
    environment = server.environment(tmp_path, home)

    def specmeter(*arguments, **options):
        return shell.specmeter(environment, *arguments, **options)

    (capture := tmp_path / "old.traces.pb").write_bytes(span("a", usage(5, 7)).body)
    specmeter("import", capture)

    assert specmeter("prune", "--before", "2026-12-11", stdin="n\n").returncode == 1
    assert "future" in specmeter("prune", "--before", "2999-01-01", "--yes").stderr
    assert "Pruned 1 calls" in specmeter("prune", "--before", "2026-12-11", "--yes").stdout
