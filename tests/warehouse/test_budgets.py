import datetime as dt
import json
import random
import threading
from collections import Counter
from decimal import Decimal
from http.server import BaseHTTPRequestHandler

from specmeter.instrumentation.budgets import webhook
from specmeter.instrumentation.budgets.rules import Account
from specmeter.instrumentation.budgets.stores import Ledger, Notes
from specmeter.warehouse import jobs, settings
from specmeter.warehouse.budgets import outlook
from specmeter.warehouse.budgets.spending import Spending
from tests.support import loopback, telemetry
from tests.support.budgets import PRICE, SPEC, call
from tests.support.server import environment, wait_for
from tests.support.shell import specmeter

EACH_SPEC = '[[budget]]\nspec = "*"\nusd = 10\n'


def spent(home, kind="spec", name=SPEC, agent="", period=""):
    with Ledger(home.path) as ledger:
        return ledger.spend(Account(kind, name, agent, period))[:3]


def december(day, hour=0):
    return dt.datetime(2026, 12, day, hour, tzinfo=dt.UTC)


def test_the_ledger_follows_batches_resends_merges_and_rebuilds(warehouse):
    warehouse.configure(PRICE)
    chance, expected = random.Random(7), Counter()

    def check():
        for (spec, agent), tokens in expected.items():
            assert spent(warehouse.home, name=spec, agent=agent) == (tokens * 10**6, tokens, 0)

    for _ in range(10):
        spec, agent, tokens = chance.choice("AB"), chance.choice("xy"), chance.randrange(999)
        expected.update({(spec, agent): tokens, (spec, ""): tokens})
        request = call(tokens, spec=spec, agent=agent)
        warehouse.load(request, request)
        check()
    warehouse.do(jobs.Rebuild())
    check()
    (warehouse.home.path / "budgets/ledger.sqlite").unlink()
    warehouse.do(jobs.Refresh())
    check()


def test_spend_moves_with_a_late_parent_and_a_new_price(warehouse):
    warehouse.load(telemetry.span("c", telemetry.usage(500, 0, model="acme-1"), parent="p"))
    assert (spent(warehouse.home), spent(warehouse.home, "", "")) == ((0, 0, 0), (0, 500, 500))
    warehouse.load(telemetry.span("p", {"spec.id": SPEC}))
    warehouse.configure(PRICE)
    assert spent(warehouse.home) == spent(warehouse.home, "", "") == (500_000_000, 500, 0)


def test_a_flat_plan_counts_at_list_price(warehouse):
    warehouse.configure(EACH_SPEC + '[[billing]]\naccount = "a"\nplan = "max"\n')
    warehouse.load(call(100_000, model="claude-sonnet-4-5"))
    assert warehouse.value("select sum(cost_usd) from usage") == 0
    assert spent(warehouse.home)[0] == 300_000_000
    (row,) = outlook.table(warehouse.home).records()
    assert row["used"] == row["plan_usd"] == Decimal("0.3")


def test_an_update_that_fails_does_not_stop_the_loader(warehouse, caplog):
    (warehouse.home.path / "budgets").write_text("in the way")
    warehouse.load(call(5))
    assert warehouse.value("select count(*) from calls") == 1
    assert caplog.text.count("Budgets do not see") == 1


def test_burn_rate_and_forecast(warehouse):
    periods = '[[budget]]\nper = "month"\nusd = 100\n[[budget]]\nper = "day"\ntokens = 10000\n'
    warehouse.configure(PRICE + EACH_SPEC + periods + '[[budget]]\nteam = "idle"\nusd = 1\n')
    earlier = call(1_000, when=dt.datetime(2026, 11, 30, 23, tzinfo=dt.UTC))
    warehouse.load(earlier, call(2_000, when=december(8, 12)), call(2_000, when=december(10, 6)))
    rows = outlook.table(warehouse.home, now=december(10, 12)).records()
    columns = ("budget", "used", "burn_per_day", "forecast", "runs_out_at")
    assert [[row[column] for column in columns] for row in rows] == [
        [SPEC, 5, 2, None, december(13).replace(tzinfo=None)],
        ["all work (2026-12-10)", 2_000, 8_000, 6_000, None],
        ["all work (2026-12)", 4, 2, 47, None],
        ["team idle", 0, 0, None, None],
    ]


def test_days_are_those_of_the_time_zone(warehouse):
    daily = '[[budget]]\nper = "day"\nusd = 9\n[budgets]\ntime_zone = "Asia/Tokyo"\n'
    warehouse.configure(PRICE + daily)
    warehouse.load(call(1_000, when=december(9, 14)), call(2_000, when=december(9, 15)))
    (row,) = outlook.table(warehouse.home, now=december(9, 20)).records()
    assert (row["period"], row["used"]) == ("2026-12-10", 2)


def test_the_exit_status(tmp_path, warehouse, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def budget(*options):
        return specmeter(environment(tmp_path), "budget", *options)

    assert budget().stdout.startswith("No budget applies")
    warehouse.configure(PRICE + EACH_SPEC)
    warehouse.load(call(9_000), call(8_999, spec="B"), call(5, spec="C", model="mystery"))
    table = budget()
    assert table.returncode == 3
    assert table.stdout.splitlines()[2].split()[:5] == [
        SPEC,
        "stopping",
        "90.0%",
        "$9.00",
        "$10.00",
    ]
    assert "C has also used 5 tokens with no price" in table.stderr
    assert budget("--fail-at", "100").returncode == 4
    only = budget("--spec", "b", "--format", "json")
    assert (only.returncode, [row["used"] for row in json.loads(only.stdout)]) == (0, ["8.999"])


def test_the_webhook_fires_once_for_each_threshold(warehouse):
    with loopback.recording() as slack:
        warehouse.configure(PRICE + EACH_SPEC + f'[budgets]\nwebhook = "{slack.url}/secret"\n')

        def texts(count):
            wait_for(lambda: warehouse.do(jobs.Refresh()) or slack.requests.qsize() >= count)
            return [json.loads(slack.requests.get().body)["text"] for _ in range(count)]

        warehouse.load(call(7_499, spec="<!here>")).load(call(1, spec="<!here>"))
        assert texts(1) == [
            "specmeter: 75% reached. &lt;!here&gt; has used 75% of its budget ($7.50 of $10.00)."
        ]
        warehouse.load(call(1, spec="<!here>")).load(call(2_499, spec="<!here>"))
        assert [text.split()[1] for text in texts(2)] == ["90%", "100%"]
        Spending(warehouse.home).update(settings.load(warehouse.home))  # As after a restart.
        warehouse.load(*(call(7_500, spec=f"S{number}") for number in range(30)))
        assert texts(1)[0].endswith("And 10 more; see `specmeter budget`.")
        assert not webhook.is_due(warehouse.home.path)
        assert slack.requests.empty()


def test_a_slow_webhook_holds_nothing_up_and_a_failed_one_is_tried_again(warehouse):
    arrived, may_answer = threading.Event(), threading.Event()

    class Slow(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            arrived.set()
            may_answer.wait(60)
            self.send_response(302)
            self.send_header("Location", "/login")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with loopback.serving(Slow) as url:
        warehouse.configure(PRICE + EACH_SPEC + f'[budgets]\nwebhook = "{url}"\n')
        warehouse.load(call(7_500))
        assert arrived.wait(30)
        warehouse.load(call(1))
        assert (spent(warehouse.home)[1], webhook.failure(warehouse.home.path)) == (7_501, None)
        may_answer.set()
        assert wait_for(lambda: webhook.failure(warehouse.home.path), 10) == "302"
    with Notes(warehouse.home.path) as notes:
        notes.sql.execute("update crossings set due_at = due_at - 300")
    with loopback.recording() as slack:
        webhook.deliver(warehouse.home.path, slack.url)
        assert (slack.requests.qsize(), webhook.failure(warehouse.home.path)) == (1, None)
