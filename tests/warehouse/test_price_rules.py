"""`[[price]]` in specmeter.toml. Sonnet 5 lists at 2 in, 0.20 read, 2.50 or 4 write and 10 out."""

from decimal import Decimal

import pytest

from specmeter.warehouse import settings
from specmeter.warehouse.errors import SpecmeterError
from tests.support.pricing import price, price_all


def write_rules(home, *rules):
    home.settings.write_text("".join(f"[[price]]\n{r.replace('; ', chr(10))}\n" for r in rules))


def costs(home, *calls):
    """(list, own) for each call, as text."""
    return [
        tuple(row[key] and f"{row[key].normalize():f}" for key in ("list_usd", "cost_usd"))
        for row in price_all(home, calls)
    ]


def test_a_discount_holds_for_its_days_and_provider(home):
    write_rules(
        home,
        'model = "Claude-*"; provider = "anthropic"; discount_percent = 12.5; '
        "from = 2026-11-01; until = 2026-11-30",
    )
    days = ("2026-10-31T23:59:59", "2026-11-01", "2026-11-30T23:59:59", "2026-12-01")
    assert costs(home, *({"at": day} for day in days), {"at": days[1], "provider": "azure"}) == [
        ("0.2", "0.2"),
        ("0.2", "0.175"),
        ("0.2", "0.175"),
        ("0.2", "0.2"),
        ("0.2", "0.2"),
    ]


def test_own_rates_move_with_tier_region_and_cliff(home):
    write_rules(home, 'model = "gpt-5.4"; provider = "OpenAI"; input = 2')
    gpt = {"provider": "openai", "model": "gpt-5.4-2026-03-05"}
    assert costs(
        home,
        gpt | {"output": 1000},
        gpt | {"served": "batch"},
        gpt | {"host": "eu.api.openai.com"},
        gpt | {"input": 300_000},
        gpt | {"input": 0, "write": 100_000},
    ) == [("0.265", "0.215"), ("0.125", "0.1"), ("0.275", "0.22"), ("1.5", "1.2"), ("0.25", "0.2")]


def test_the_first_rule_that_can_price_a_call_wins(home):
    write_rules(
        home,
        'model = "claude-sonnet-5"; tier = "batch"; input = 0.5',
        'model = "*"; discount_percent = 10',
        'model = "*"; input = 0.25',
    )
    assert costs(home, {"served": "batch"}, {}, {"model": "acme-1"}) == [
        ("0.1", "0.05"),
        ("0.2", "0.18"),
        ("0.025", "0.025"),
    ]


def test_a_rule_prices_an_unlisted_model_from_its_day(home):
    write_rules(home, 'model = "acme[1m]"; from = 2026-12-01; input = 1; cache_write = 1.25')
    acme = {"provider": "", "model": "acme[1m]"}
    calls = [acme, acme | {"at": "2026-11-30"}, acme | {"model": "acme1"}]
    calls += [acme | {"output": 5}, acme | {"write": 1000, "long": 1000}]
    assert [(row["cost_usd"], row["cost_basis"]) for row in price_all(home, calls)] == [
        (Decimal("0.1"), "exact"),
        (None, "unpriced"),
        (None, "unpriced"),
        (Decimal("0.1"), "assumed"),
        (Decimal("0.10125"), "assumed"),
    ]


def test_a_rule_prices_a_tier_that_the_list_lacks(home):
    write_rules(home, 'model = "claude-*"; tier = "priority"; until = 2026-12-31; input = 3')
    calls = [{"served": "priority"}, {"served": "priority", "at": "2027-01-01"}]
    assert [(row["cost_usd"], row["cost_basis"]) for row in price_all(home, calls)] == [
        (Decimal("0.3"), "exact"),
        (Decimal("0.2"), "assumed"),
    ]


def test_a_deployment_is_priced_as_the_model_behind_it(home):
    write_rules(home, 'model = "prod-*"; priced_as = "gpt-5.4"; discount_percent = 20')
    call = {"provider": "azure.ai.openai", "model": "prod-chat", "input": 300_000}
    assert costs(home, call, call | {"served": "batch"}) == [("1.5", "1.2"), ("0.75", "0.6")]


def test_a_rule_can_make_a_model_free(home):
    write_rules(home, 'model = "*"; provider = "ollama"; input = 0; output = 0')
    row = price(home, provider="ollama", model="qwen3:8b", output=50)
    assert (row["cost_usd"], row["cost_basis"]) == (0, "exact")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('model = "a"', "needs a rate"),
        ("input = 1", "missing required field `model`"),
        ('model = " "; input = 1', "`model` is empty"),
        ('model = "a"; provider = ""; input = 1', "`provider` is empty"),
        ('model = "a"; input = -1', "`input` is -1"),
        ('model = "a"; output = nan', "`output` is NaN"),
        ('model = "a"; input = 2.5e-7', "per million tokens"),
        ('model = "a"; input = "$3"', r"price\[0\].input"),
        ('model = "a"; discount_percent = 120', "between 0 and 100"),
        ('model = "a"; inptu = 1', "unknown field `inptu`"),
        ('model = "a"; input = 1; tier = "cheap"', "'cheap'"),
        ('model = "a"; input = 1; from = 2026-02-01; until = 2026-01-31', "before `from`"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(home, rule, message):
    write_rules(home, rule)
    with pytest.raises(SpecmeterError, match=message):
        settings.load(home)
