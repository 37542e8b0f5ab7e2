"""docs/finance.md, followed from top to bottom on a month of three calls."""

import os
import shlex
from decimal import Decimal

from click.testing import CliRunner

from specmeter.cli.group import specmeter
from specmeter.collector import loader
from specmeter.warehouse import reader
from tests.support import server, warehouse
from tests.support.finance import HAIKU, call, used
from tests.support.pages import DOCS, blocks

PAGE = DOCS / "finance.md"
M = 10**6


def test_a_month_is_closed_as_the_guide_says(home, tmp_path, monkeypatch):
    who_pays, own_rates = blocks(PAGE, "toml")
    home.settings.write_text(who_pays)
    with warehouse.opened(home) as metering:
        # $40 and $20 of Sonnet, and $20 of Haiku.
        metering.load(*(call(used(9, input=n * M), "SPEC-PAY-001") for n in (20, 10)))
        metering.load(call(used(30, HAIKU, input=20 * M)))
    (sheet,) = blocks(PAGE, "csv")
    (tmp_path / "november.csv").write_text(sheet)
    monkeypatch.chdir(tmp_path)
    env = dict.fromkeys(os.environ) | server.environment(tmp_path, home)

    printed = ""
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        program, *arguments = shlex.split(line)
        result = CliRunner().invoke(specmeter, arguments, env=env, catch_exceptions=False)
        assert (program, result.exit_code) == ("specmeter", 0), result.output
        printed += result.stdout

    for shown in blocks(PAGE, "text"):
        assert shown in printed
    assert (tmp_path / "ledger.csv").read_text().splitlines()[:2] == [
        "month,provider,account,invoice,cost_centre,amount,currency,share",
        "2026-11,anthropic,default,INV-0042,CC-410,68.57,USD,metered",
    ]
    closings = "select invoice_total, reason from closings order by closed_at"
    assert reader.query(home, closings).rows == [(120, "Credit note CN-7"), (108, None)]
    (query,) = blocks(PAGE, "sql")
    assert [row[-1] for row in reader.query(home, query).rows] == [25]

    home.settings.write_text(own_rates)
    loader.catch_up(home)
    cost = reader.query(home, "select sum(cost_usd) from calls").rows
    assert cost == [(30 * Decimal("1.60") + 20 * Decimal("0.9"),)]
