"""Fetching a newer table, from a stand-in for the feed."""

import json
from decimal import Decimal
from importlib import metadata

import pytest

from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.prices import table
from tests.support.pricing import feed, price, serving_feed


def test_the_bundled_table_is_the_one_that_we_dated():
    assert metadata.version("genai-prices") == table.BUNDLED_VERSION


@pytest.mark.parametrize("body", [feed(), feed()["providers"]], ids=["object", "array"])
def test_a_fetched_table_sets_the_prices(home, body):
    with serving_feed(body) as url:
        assert table.update(home, f"{url}/?key=secret") == 3
    assert price(home)["cost_usd"] == Decimal("0.07")
    assert "secret" not in home.price_table.read_text()


def test_a_table_fetched_before_the_bundled_one_is_ignored(home):
    old = {"host": "example.com", "fetched_on": "2026-06-01", "providers": feed()["providers"]}
    home.price_table.write_text(json.dumps(old))
    assert price(home)["cost_usd"] == Decimal("0.20")


def test_a_rate_that_cannot_be_right_is_no_price(home):
    with serving_feed(feed(prices={"input_mtok": -1, "output_mtok": 1e30})) as url:
        table.update(home, url)
    assert price(home)["cost_basis"] == "unpriced"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (feed(), 503, "HTTP 503"),
        (b"<html>Sign in</html>", 200, "malformed"),
        (json.dumps(feed()).encode()[:-9], 200, "truncated"),
        ([], 200, "no models of anthropic"),
        (feed(prices={"input_mtok": "cheap"}), 200, "valid decimal"),
        (feed(match={"regex": "("}), 200, "unterminated"),
        (b" " * (table.MAX_BYTES + 1), 200, "over 32 MiB"),
    ],
    ids=["status", "html", "cut short", "empty", "rate", "pattern", "size"],
)
def test_a_bad_answer_leaves_the_table_alone(home, body, status, cause):
    with serving_feed(feed()) as url:
        table.update(home, url)
    before = home.price_table.read_bytes()
    with serving_feed(body, status) as url, pytest.raises(SpecmeterError, match=cause):
        table.update(home, url)
    assert home.price_table.read_bytes() == before


def test_a_damaged_table_is_named(home):
    home.price_table.write_text("{")
    with pytest.raises(SpecmeterError, match=r"prices\.json is damaged"):
        price(home)
