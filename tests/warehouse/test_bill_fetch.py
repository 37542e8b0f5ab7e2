"""Fetching from a loopback stand-in for the providers' admin APIs."""

import contextlib
import datetime as dt
import json
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from specmeter.warehouse.bills.fetch import KEY_VARIABLES, fetch
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.bills.reading import read
from specmeter.warehouse.errors import SpecmeterError
from tests.support.loopback import serving

CORPUS = Path(__file__).parents[1] / "corpus" / "bills"
KEY = "dummy-admin-key"
NOVEMBER = dt.date(2026, 11, 1)
THIS_MONTH = dt.datetime.now(dt.UTC).date()
REPORTS = {
    "/v1/organizations/analytics/cost": "anthropic_analytics_cost",
    "/v1/organizations/analytics/usage": "anthropic_analytics_usage",
    "/v1/organizations/cost_report": "anthropic_cost_report",
    "/v1/organizations/usage_report/messages": "anthropic_usage_report",
    "/v1/organization/costs": "openai_costs",
    "/v1/organization/usage/completions": "openai_usage_completions",
}


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    for name, other in KEY_VARIABLES.values():
        monkeypatch.setenv(name, KEY)
        monkeypatch.delenv(other, raising=False)


@contextlib.contextmanager
def stand_in(*answers):
    """Gives `answers` first, and then the samples, two buckets a page."""
    answers, seen, waits = list(answers), [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query = parse_qs(url.query)
            seen.append(SimpleNamespace(path=url.path, query=query, headers=self.headers))
            if answers:
                status, headers, body = answers.pop(0)
            else:
                data = json.loads((CORPUS / f"{REPORTS[url.path]}.json").read_text())["data"]
                end = int(query.get("page", [0])[0]) + 2
                page = {"data": data[end - 2 : end], "has_more": end < len(data)}
                status, headers, body = 200, {}, page | {"next_page": str(end)}
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with serving(Handler) as url:

        def ask(provider, month=NOVEMBER, **options):
            return fetch(provider, month, base_url=url, sleep=waits.append, **options)

        yield SimpleNamespace(url=url, fetch=ask, seen=seen, waits=waits)


def bills(folder, downloads):
    for name, content in downloads:
        assert KEY.encode() not in content
        (folder / name).write_bytes(content)
    return [read(folder / name, Options()) for name, _ in downloads]


def test_openai(tmp_path):
    with stand_in() as api:
        cost, usage = bills(tmp_path, api.fetch("openai"))
    assert (cost.total_usd, cost.rows, usage.rows) == (Decimal("105.975807"), 14, 3)
    assert len(cost.days) == 30
    assert api.seen[0].headers["authorization"] == f"Bearer {KEY}"
    second = api.seen[1].query
    assert (second["start_time"], second["end_time"]) == (["1793491200"], ["1796083200"])


def test_anthropic_analytics(tmp_path):
    with stand_in() as api:
        cost, usage = bills(tmp_path, api.fetch("anthropic", THIS_MONTH))
    assert (cost.format, cost.total_usd) == ("anthropic_analytics_cost", Decimal("110.0717378"))
    assert usage.format == "anthropic_analytics_usage"
    last = api.seen[-1]
    assert (last.headers["x-api-key"], len(last.query["group_by[]"])) == (KEY, 5)
    assert last.headers["anthropic-beta"] == "analytics-usage-cost-2026-08-24"
    assert last.query["ending_at"] == [f"{THIS_MONTH + dt.timedelta(1)}T00:00:00Z"]


@pytest.mark.parametrize(
    ("month", "answers"), [(THIS_MONTH, [(404, {}, {})]), (dt.date(2025, 12, 1), [])]
)
def test_anthropic_legacy_where_analytics_does_not_reach(tmp_path, month, answers):
    with stand_in(*answers) as api:
        cost, usage = bills(tmp_path, api.fetch("anthropic", month))
    assert (cost.format, cost.total_usd) == ("anthropic_cost_report", Decimal("110.0717378"))
    assert usage.format == "anthropic_usage_report"


def test_an_idle_month_is_a_bill_of_zero(tmp_path):
    with stand_in(*[(200, {}, {"data": [], "has_more": False})] * 4) as api:
        found = bills(tmp_path, api.fetch("openai") + api.fetch("anthropic", legacy=True))
    assert [(each.total_usd, len(each.days)) for each in found] == [(0, 30), (None, 30)] * 2


def test_waits_as_told_and_retries():
    with stand_in((429, {"Retry-After": "7"}, {}), (503, {}, {})) as api:
        assert len(api.fetch("openai")) == 2
    assert api.waits == [7, 4]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(500, {}, {})] * 6, "answered 500"),
        ([(429, {"Retry-After": "3600"}, {})], "answered 429"),
        ([(401, {}, {"error": f"Incorrect key {KEY}"})], "admin key"),
        ([(200, {}, {"data": [], "has_more": True, "next_page": "a"})] * 2, "no last page"),
        ([(200, {}, "Welcome")], "did not answer with a report"),
    ],
)
def test_gives_up_without_showing_the_key(answers, message):
    with stand_in(*answers) as api, pytest.raises(SpecmeterError, match=message) as error:
        api.fetch("openai")
    assert len(api.seen) == len(answers)
    assert KEY not in str(error.value)


def test_the_key_is_not_sent_on_after_a_redirect():
    with (
        stand_in() as other,
        stand_in((307, {"Location": f"{other.url}/v1/organization/costs"}, {})) as api,
        pytest.raises(SpecmeterError, match="redirects"),
    ):
        api.fetch("anthropic")
    assert other.seen == []


def test_nothing_is_asked_without_a_key_or_a_month(monkeypatch):
    with stand_in() as api:
        with pytest.raises(SpecmeterError, match="has not begun"):
            api.fetch("openai", THIS_MONTH + dt.timedelta(40))
        monkeypatch.delenv("OPENAI_ADMIN_KEY")
        with pytest.raises(SpecmeterError, match="Set OPENAI_ADMIN_KEY"):
            api.fetch("openai")
    assert api.seen == []
