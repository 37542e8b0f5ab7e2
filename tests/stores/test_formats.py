"""A store of each released format opens whole. Those folders are never made again.

`format-1` is what `fill` left, less its home's path and the views that name it.
"""

import datetime as dt
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from specmeter.warehouse import jobs
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
from tests.support import finance, telemetry
from tests.support.warehouse import opened

STORES = Path(__file__).parent


def fill(warehouse, folder):
    """A pruned and closed November, and a December with all three signals and an assignment."""
    books, used = finance.Books(warehouse, folder), finance.used(1, input=10**6)
    warehouse.load(finance.call(used, "SPEC-A-001"))
    books.bill(used)
    books.close("2.00")
    warehouse.do(jobs.Prune(dt.datetime.fromisoformat("2026-12-01")))

    series = {"gen_ai.token.type": "output", "gen_ai.request.model": telemetry.SONNET}
    warehouse.load(
        telemetry.span("call", telemetry.usage(1000, 100, id="msg_1"), parent="run"),
        telemetry.span("tool", telemetry.tool("grep") | {"app.retries": 2}, parent="run"),
        telemetry.span("run", telemetry.agent("lead")),
        telemetry.event("details", telemetry.usage(1000, 100, id="msg_1"), under="call"),
        telemetry.point("gen_ai.client.token.usage", series, 100, samples=1),
    )
    at = dt.datetime.fromisoformat("2026-12-11")
    decision = manifest.Assignment(assignment_id="a", spec_id="SPEC-B-001", assigned_at=at)
    warehouse.do(jobs.Assign(decision))


def check(warehouse, folder):
    # At $2 and $10 a million tokens.
    assert warehouse.rows("select spec_id, agent, calls, cost_usd from spec_usage order by 1") == [
        ("SPEC-A-001", None, 1, 2),
        ("SPEC-B-001", "lead", 1, Decimal("0.003")),
    ]
    assert warehouse.rows("select call_id, reports from calls") == [("msg_1", 2)]
    assert warehouse.rows("select tool, agent from tool_calls") == [("grep", "lead")]
    assert warehouse.value("select max(attributes['app.retries']) from spans") == "2"
    assert warehouse.value("select value from metric_points") == 100
    books = finance.Books(warehouse, folder)
    assert books.bridge() == {"metered": 2, "billed": 2}
    assert books.shares() == {"SPEC-A-001": 2}
    assert warehouse.value("select count(*) from closings") == 1


def test_todays_store_holds_what_the_kept_ones_do(warehouse, tmp_path):
    fill(warehouse, tmp_path)

    check(warehouse, tmp_path)


@pytest.mark.parametrize("number", range(1, manifest.FORMAT + 1))
def test_a_kept_store_opens_whole_and_knows_a_resend(tmp_path, number):
    home = Home(shutil.copytree(STORES / f"format-{number}", tmp_path / "home"))

    with opened(home) as warehouse:
        warehouse.load(telemetry.span("tool", telemetry.tool("grep"), parent="run"))
        check(warehouse, tmp_path)
