"""The finance commands as an analyst runs them, and the demo's bill."""

import datetime as dt
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from specmeter.cli.demo import bill, plan, stage, team
from specmeter.cli.group import specmeter
from specmeter.warehouse.finance import months, stories
from tests.support import server
from tests.support.corpus import CORPUS

COST = CORPUS / "bills/anthropic_console_cost.csv"
MONTH = ("--month", "2026-11")


@pytest.fixture
def run(home, tmp_path):
    def run(*arguments, status=0, **variables):
        env = dict.fromkeys(os.environ) | server.environment(tmp_path, home) | variables
        words = list(map(str, arguments))
        result = CliRunner().invoke(specmeter, words, env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "json" in words else result.output

    return run


def test_from_an_export_to_a_workbook(run, tmp_path):
    assert run("reconcile", *MONTH, "--format", "json") == []
    assert "no bill to check" in run("reconcile", *MONTH, "--tolerance", "1", status=3)
    imported = {"file": COST.name, "format": COST.stem, "rows": 16, "total_usd": "110.06"}
    for _ in range(2):
        assert run("bill", "import", COST, "--format", "json") == [imported]
    run("bill", "add", *MONTH, "--provider", "Anthropic", "--type", "tax", "--amount", "1,000.00")

    lines = run("reconcile", *MONTH, "--format", "json")
    assert [line["line"] for line in lines] == [
        *("metered", "unmetered_usage", "unbilled_usage", "rate_difference", "discount"),
        *("tool_fees", "fixed_fees", "credits", "tax", "rounding", "unexplained", "billed"),
    ]
    assert lines[-1] == {"provider": "anthropic", "line": "billed", "usd": "1110.06"}
    assert "Nothing was metered" in run("reconcile", *MONTH, "--tolerance", "10%")
    assert "over the tolerance" in run("reconcile", *MONTH, "--tolerance", "100", status=3)
    assert "cache_read" in run("reconcile", *MONTH, "--day", "2026-11-09")
    assert COST.name in run("reconcile", *MONTH, "--show", "lines", "--model", "claude-opus-5-5")
    for model in ("Claude Opus 5.5", "*OPUS*"):
        cells = run("reconcile", *MONTH, "--model", model, "--format", "json")
        assert {cell["model"] for cell in cells} == {"claude-opus-5-5"}
    assert "has no detail" in run("reconcile", *MONTH, "--model", "claude_opus%")

    tax = run("bill", "list", *MONTH, "--format", "json")[-1]["import_id"]
    assert "No import has" in run("bill", "remove", tax, "nothing", status=1)
    assert run("bill", "list", "--format", "json")[-1]["status"] == "current"
    run("bill", "remove", tax)
    assert "110.06" in run("close", *MONTH, "--invoice", "A1", "--total", "1110.06", status=1)
    run("bill", "restore", tax)
    run("close", *MONTH, "--invoice", "A1", "--total", "1110.06")
    assert run("chargeback", *MONTH, "--by", "Cost-Center").split()[-3:] == [
        *("total", "USD", "1,110.06")
    ]
    assert run("close", "--provider", "openai", "--format", "json") == []
    assert "stays closed against invoice A1" in run("bill", "remove", tax)
    run("chargeback", *MONTH, "--by", "team", "-o", tmp_path / "out.xlsx")
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")
    run("close", *MONTH, "--reopen", "wrong invoice")
    assert "wrong invoice" in run("close")


def test_fetching_a_month_and_then_an_idle_one_keeps_no_key(run, home):
    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            name = "openai_costs" if "/costs" in self.path else "openai_usage_completions"
            page = (CORPUS / f"bills/{name}.json").read_bytes()
            self.send_response(200)
            self.end_headers()
            is_november = "start_time=1793491200" in self.path
            self.wfile.write(page if is_november else b'{"data": [], "has_more": false}')

        def log_message(self, *_):
            pass

    key = "sk-admin-dummy-key"
    with HTTPServer(("127.0.0.1", 0), Api) as api:
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        fetch = ("bill", "fetch", "openai", "--base-url", f"http://127.0.0.1:{api.server_port}")
        totals = [
            each["total_usd"]
            for month in ("2026-11", "2026-10")
            for each in run(*fetch, "--month", month, "--format", "json", OPENAI_ADMIN_KEY=key)
        ]
        api.shutdown()
    assert totals == ["105.975807", None, "0", None]
    assert not any(key.encode() in p.read_bytes() for p in home.path.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (("reconcile", "--month", "November"), 2, "like 2026-11"),
        (("reconcile", *MONTH, "--provider", "nobody"), 1, "no bill and no usage for nobody"),
        (("close", *MONTH, "--invoice", "A", "--total", "1,234"), 2, "like 1234.50"),
        (("reconcile", *MONTH, "--day", "9/11"), 2, "like 2026-11-09"),
        (("chargeback", *MONTH), 1, "import its bill"),
        (("bill", "restore", "nothing"), 1, "No import has"),
        (("bill", "fetch", "openai", *MONTH), 1, "OPENAI_ADMIN_KEY"),
    ],
)
def test_mistakes_are_named(run, arguments, status, said):
    assert said in run(*arguments, status=status)


def test_gaps_planted_in_the_demos_bill_are_found(home):
    sessions = plan.sessions(1, dt.datetime(2026, 12, 5, tzinfo=dt.UTC))
    sessions = [each for each in sessions if each.developer == plan.DEVELOPERS[1]]
    with stage.serving(home, None) as serving:
        (ledger,) = team.play(sessions, serving.http_url, 1)
        stage.wait_until_loaded(home)
        planted = bill.add_to(home, ledger)

    with months.opened(home, planted.month, "anthropic") as month:
        found = {line: usd for _, line, usd in month.bridge().rows}
        told = {story.story: story.usd for story in stories.told(month)}
    assert {line: found[line] for line in planted.lines} == planted.lines
    assert told == planted.stories
    assert found["unexplained"] == 0
