"""`specmeter prices` over a capture of the Anthropic SDK."""

import datetime as dt
import json
import os
from decimal import Decimal

import pytest
from click.testing import CliRunner

from specmeter.cli.group import specmeter
from specmeter.warehouse import reader
from tests.support import server
from tests.support.pricing import feed, serving_feed

# The capture's only Opus 5.5 call: 122 in, 70,747 read, 2,181 written and 1,359 out,
# at 4, 0.20, 5 and 20 USD a million.
OPUS = "claude-opus-5-5"
OPUS_USD = Decimal("0.0527224")


@pytest.fixture
def run(home, tmp_path):
    def run(*arguments):
        env = dict.fromkeys(os.environ) | server.environment(tmp_path, home)
        return CliRunner().invoke(specmeter, arguments, env=env, catch_exceptions=False)

    return run


@pytest.fixture
def opus_call(run, home):
    assert run("import", str(server.CORPUS / "anthropic-sdk")).exit_code == 0
    return reader.query(home, "select call_id from calls where model = ?", [OPUS]).rows[0][0]


def records(run, *arguments):
    result = run("prices", *arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_call_shows_its_rate_and_follows_a_new_rule(run, home, opus_call):
    (before,) = records(run, "--call", opus_call)
    assert Decimal(before["cost_usd"]) == OPUS_USD
    assert (before["input_per_mtok"], before["source"]) == ("4", "genai-prices 0.4.2")

    home.settings.write_text('[[price]]\nmodel = "claude-opus-*"\ndiscount_percent = 25\n')
    (after,) = records(run, "--call", opus_call)
    assert (Decimal(after["list_usd"]), Decimal(after["cost_usd"])) == (OPUS_USD, OPUS_USD * 3 / 4)
    shown = run("prices", "--call", opus_call).stdout
    assert "specmeter.toml, price 1" in shown
    assert "0.0395" in shown


def test_an_update_reprices_history_and_unpriced_models_are_listed(run, opus_call):
    assert {rate["model"]: rate["input_per_mtok"] for rate in records(run)} == {
        "claude-haiku-4-5-20251001": "1",
        OPUS: "4",
        "claude-sonnet-5-5": "2",
    }
    with serving_feed(feed(id=OPUS, match={"equals": OPUS})) as url:
        assert "3 models" in run("prices", "update", "--url", url).stdout

    assert {rate["model"]: rate["source"] for rate in records(run)} == {
        "claude-haiku-4-5-20251001": "unpriced",
        OPUS: "fetched from 127.0.0.1",
        "claude-sonnet-5-5": "unpriced",
    }
    assert records(run, "--call", opus_call)[0]["input_per_mtok"] == "0.7"
    assert f"of {dt.datetime.now(dt.UTC).date()} (0 days old)" in run("prices").stdout


def test_any_model_on_any_day(run):
    rates = records(run, "gpt-5.6-sol", "--day", "2026-08-21")
    standard = [r for r in rates if (r["tier"], r["endpoint"]) == ("standard", "global")]
    assert [(r["min_input_tokens"], r["input_per_mtok"], r["valid_until"]) for r in standard] == [
        (0, "4", "2026-11-30"),
        (272_001, "8", "2026-11-30"),
    ]
    assert "batch, regional, over 272,000" in run("prices", "gpt-5.6-sol").stdout
    assert records(run, "claude-sonnet-4-6", "--provider", "bedrock")[0]["input_per_mtok"] == "3.3"


def test_an_empty_home_has_no_rates(run):
    assert records(run) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["acme-1"], "[[price]]"),
        (["--call", "nope"], "No call has the id 'nope'"),
        (["gpt-5", "--call", "nope"], "takes no MODEL"),
        (["--url", "http://127.0.0.1"], "goes with `prices update`"),
        (["--provider", "aws"], "goes with a MODEL"),
    ],
)
def test_mistakes_get_a_message(run, arguments, message):
    result = run("prices", *arguments)
    assert result.exit_code != 0
    assert message in result.stderr
