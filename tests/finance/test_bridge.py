"""Each gap is found under its own name, and only on evidence."""

import datetime as dt
import random
from decimal import Decimal

import pytest

from specmeter.instrumentation import names
from tests.support.finance import HAIKU, KINDS, SONNET, call, usd, used

M = 10**6
DAY = {"input": M, "read": 10 * M, "output": M // 10}  # 2 + 2 + 1 dollars


def days(*numbers, **changes):
    return [used(day, **DAY | changes) for day in numbers]


@pytest.mark.parametrize("has_usage_file", [True, False])
def test_the_usual_stories(books, has_usage_file):
    books.meter(*days(1, 3, 9), used(4, write=2 * M), used(5, "claude-unheard-of", input=M))
    rows = [
        *days(1, 2, 3),
        used(3, workspace="Evals", input=3 * M),
        used(4, write=M, long=M),
        used(5, "claude-unheard-of", input=M),
    ]
    books.store(books.cost_file(*rows), *[books.usage_file(*rows)] * has_usage_file)
    assert books.bridge() == usd(
        metered=20, unmetered_usage=11, unbilled_usage=-5, rate_difference="4.5", billed="30.5"
    )
    told = books.stories()
    assert {name: story.usd for name, story in told.items()} == usd(
        collector_down=5, silent_sender=6, long_writes="1.5", unpriced_model=3, not_covered=-5
    )
    assert "2026-11-02" in told["collector_down"].sentence
    assert "workspace Evals" in told["silent_sender"].sentence


@pytest.mark.parametrize(("with_list", "has_usage_file"), [(1, 0), (0, 1), (1, 1), (0, 0)])
def test_a_discount_is_billed_less_list(books, with_list, has_usage_file):
    rows = days(1, 2)
    books.meter(*rows)
    cost = books.cost_file(*rows, times="0.9", with_list=with_list)
    books.store(cost, *[books.usage_file(*rows)] * has_usage_file)
    assert books.bridge() == usd(metered=10, discount=-1, billed=9)


def test_the_stories_keep_their_list_value_under_an_unstated_discount(books):
    books.meter(*days(1, 3, 5), used(4, write=2 * M))
    rows = [*days(1, 2, 3, 5), used(3, workspace="Evals", input=3 * M), used(4, write=M, long=M)]
    books.store(books.cost_file(*rows, times="0.9"))
    assert books.bridge() == usd(
        metered=20, unmetered_usage=11, rate_difference="1.5", discount="-3.25", billed="29.25"
    )
    told = {name: story.usd for name, story in books.stories().items()}
    assert told == usd(collector_down=5, silent_sender=6, long_writes="1.5")


def test_a_discount_shows_across_days_of_one_token_kind(books):
    rows = [used(1, input=M), used(2, input=4 * M)]
    books.meter(*rows)
    books.bill(*rows, times="0.85")
    assert books.bridge() == usd(metered=10, discount="-1.5", billed="8.5")


def test_calls_metered_twice_are_no_discount(books):
    books.meter(*days(1, 1, 2, 2))
    books.store(books.cost_file(*days(1, 2)))
    assert books.bridge() == usd(metered=20, unexplained=-10, billed=10)


def test_a_cliff_that_was_not_charged_is_no_discount(books):
    books.meter(used(1, "gpt-5.4", input=M), attributes={"gen_ai.provider.name": "openai"})
    header = ["start_time", "amount_value", "amount_currency", "quantity", "quantity_unit"]
    line = [1793491200, "2.5", "usd", M, "tokens", "gpt-5.4, input"]
    books.store(books.file([[*header, "line_item"], line]))
    assert books.bridge() == usd(metered=5, rate_difference="-2.5", billed="2.5")
    assert "metered at long-context rates" in books.stories()["other_terms"].sentence


def test_every_gap_in_usage_has_a_sentence_that_the_evidence_allows(books):
    books.meter(*days(1, 2, 3, 4))
    books.meter(used(5, "gpt-5.4", input=1), attributes={"gen_ai.provider.name": "openai"})
    evals = [used(day, workspace="Evals", input=M) for day in (1, 2, 3)]
    books.bill(*days(1, 2, 5), *days(3, input=2 * M), *evals)
    told = {name: story.usd for name, story in books.stories().items() if name != "no_bill"}
    assert told == usd(silent_sender=4, not_metered=4, not_charged=-5, silent_day=5)


def test_a_closed_month_shows_its_frozen_totals(books):
    books.meter(*days(1))
    books.bill(*days(1))
    books.close(5)
    books.meter(*days(2))
    assert "restated" in books.stories()
    books.add("credit", 2)
    with books.month() as month:
        (account,) = month.accounts().records()
    assert (account["metered_usd"], account["billed_usd"]) == (5, 5)
    assert "$2.00 less" in books.stories()["adjusted"].sentence


def test_a_negotiated_rate_is_a_discount_once_the_settings_name_it(books):
    books.meter(used(1, input=M))
    books.bill(used(1, input=M), times="0.8")
    assert books.bridge() == usd(metered=2, rate_difference="-0.4", billed="1.6")
    books.warehouse.configure(f'[[price]]\nmodel = "{SONNET}"\ninput = 1.6')
    assert books.bridge() == usd(metered=2, discount="-0.4", billed="1.6")


def test_unmetered_usage_is_at_list_price_under_a_discount(books):
    books.meter(*days(1))
    books.bill(*days(1, input=3 * M), times="0.8")
    assert books.bridge() == usd(metered=5, unmetered_usage=4, discount="-1.8", billed="7.2")
    with books.month() as month:
        (account,) = month.accounts().records()
    assert account["coverage_ratio"] == pytest.approx(11.1 / 13.1)
    assert account["metered_hit_ratio"] == pytest.approx(10 / 11)
    assert account["billed_hit_ratio"] == pytest.approx(10 / 13)


def test_dollars_alone_do_not_tell_usage_from_rates(books):
    books.meter(*days(1))
    books.store(books.cost_file(*days(1, input=2 * M)))
    assert books.bridge() == usd(metered=5, unexplained=2, billed=7)
    assert "no_counts" in books.stories()
    books.store(books.usage_file(*days(1)))
    assert books.bridge() == usd(metered=5, rate_difference=2, billed=7)
    books.store(books.usage_file(*days(1, input=2 * M)))
    assert books.bridge() == usd(metered=5, unmetered_usage=2, billed=7)


def test_days_that_agree_around_a_gap_prove_the_rate(books):
    books.meter(*days(1, 2, 3))
    books.store(books.cost_file(*days(1, 3), *days(2, input=2 * M, output=M // 20)))
    assert books.bridge() == usd(metered=15, unmetered_usage=2, unbilled_usage="-.5", billed="16.5")


def test_a_usage_file_alone_charges_nothing(books):
    books.meter(*days(1))
    books.store(books.usage_file(*days(1, 2)))
    assert books.bridge() == usd(metered=5, unmetered_usage=5, unbilled_usage=-10)
    assert books.stories()["no_bill"].usd == -10


def test_cents_searches_and_invoice_lines(books):
    row = used(1, input=1_002_000, output=100_400)
    books.meter(row, attributes={names.WEB_SEARCH_REQUESTS: 10})
    searches = ["2026-11-01", "--", "Support", "web_search", "--", "0.25"]
    books.bill(row, places=2, extra=[searches])
    for kind, amount in {"seats": 50, "credit": 4, "tax": "9.85"}.items():
        books.add(kind, amount)
    assert books.bridge() == usd(
        metered="3.108",
        tool_fees="0.15",
        fixed_fees=50,
        credits=-4,
        tax="9.85",
        rounding="-0.008",
        billed="59.10",
    )


def test_a_bill_with_one_line_a_day_is_compared_by_day(books):
    books.meter(*days(1), used(1, HAIKU, input=M))
    path = books.file([["Day", "Cost"], ["2026-11-01", "6.00"], ["2026-11-02", "3.00"]])
    books.store(path, provider="anthropic", mapping={"day": "Day", "amount": "Cost"})
    assert books.bridge() == usd(metered=6, unmetered_usage=3, billed=9)


def test_google_days_are_pacific_and_model_names_meet(books):
    late = used(dt.date(2026, 12, 1), "models/gemini-3.8-flash", input=M)
    books.meter(late, hour=7, attributes={"gen_ai.provider.name": "gcp.gemini"})
    header = ["Date", "Service description", "SKU description", "Usage amount", "Usage unit"]
    sku = "Generate content input token count gemini 3.8 flash text"
    line = ["2026-11-30", "Gemini API", sku, M, "count", "0.750000"]
    books.store(books.file([[*header, "Unrounded subtotal ($)"], line]))
    assert books.bridge() == usd(metered="0.75", billed="0.75")


def test_bedrock_ids_meet_the_names_on_the_bill(books):
    bedrock = {"gen_ai.provider.name": "aws.bedrock"}
    models = ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "global.anthropic.claude-sonnet-4-6")
    books.meter(*(used(1, model, input=M) for model in models), attributes=bedrock)
    columns = ("usage_start_date", "line_item_type", "usage_type", "usage_amount", "unblended_cost")
    usage, edition = "USE1-MP:USE1_InputTokenCount", "(Amazon Bedrock Edition)"
    rows = [
        [*(f"line_item_{name}" for name in columns), "product_product_name"],
        ["2026-11-01", "Usage", f"{usage}-Units", 1, "1.1", f"Claude Haiku 4.5 {edition}"],
        ["2026-11-01", "Usage", f"{usage}_Global-Units", 2, "6", f"Claude Sonnet 4.6 {edition}"],
    ]
    books.store(books.file(rows))
    assert books.bridge() == usd(metered="4.1", unmetered_usage=3, billed="7.1")


def test_accounts_that_rules_name_do_not_offset_each_other(books):
    books.meter(*days(1), spec="SPEC-A-001")
    books.bill(*days(1), account="b")
    books.bill(used(1, workspace="Other", input=M), account="a")
    assert books.stories()["pooled"].account == "a + b"
    books.warehouse.configure('[[billing]]\naccount = "a"\nspec = "SPEC-A-*"')
    assert books.bridge(account="a") == usd(metered=5, unbilled_usage=-3, billed=2)
    assert books.bridge(account="b") == usd(unmetered_usage=5, billed=5)


def test_both_sums_are_exact_whatever_the_month_holds(books):
    rng = random.Random(4)
    calls, paths = [], []
    models = (SONNET, HAIKU, "claude-unheard-of")
    for number in range(1, 13):
        rows = []
        for day in rng.sample(range(1, 29), 6):
            tokens = {kind: rng.choice((0, rng.randrange(10**7))) for kind in KINDS}
            row = used(dt.date(2026, number, day), rng.choice(models), **tokens)
            rows += [row | {"input": rng.randrange(1, 10**7)}] * rng.choice((1, 1, 2))
            for _ in range(rng.randrange(4)):
                metered = row | {kind: rng.randrange(row[kind] + 1) for kind in KINDS}
                spec = rng.choice((None, *(f"SPEC-R-{n:03}" for n in range(9))))
                calls.append(call(rng.choice((row, metered)), spec))
        rows = rows[rng.randrange(2) :]
        options = {"times": rng.choice(("1", "0.85", "1.07")), "places": rng.choice((2, 9))}
        credit = [rows[0]["day"], "", "", "Credit", "", f"-{rng.uniform(1, 900):.2f}"]
        paths.append(books.cost_file(*rows, extra=[credit], with_list=number % 2, **options))
        paths += [books.usage_file(*rows)] * (number % 3 > 0)
    books.warehouse.load(*calls)
    totals = [each.total_usd for each in books.store(*paths, account="a") if each.total_usd]

    def by_month(sql):
        return [value for _, value in books.warehouse.rows(f"{sql} group by month order by month")]

    assert by_month("select month, sum(usd) from bridge where line <> 'billed'") == totals
    assert by_month("select month, sum(usd) from bridge where line = 'billed'") == totals
    assert by_month("select month, sum(usd) from bridge where line = 'metered'") == by_month(
        "select date_trunc('month', hour) as month, coalesce(sum(list_usd), 0) from usage"
    )
    signs = "unmetered_usage_usd < 0 or unbilled_usage_usd > 0"
    assert not books.warehouse.rows(f"from bill_comparison where {signs}")
    cents = [total.quantize(Decimal("0.01"), "ROUND_HALF_UP") for total in totals]
    assert min(cents) < 0 < max(cents)
    for by in ("spec", "team"):
        assert (
            by_month(f"select month, sum(amount) from chargeback where dimension = '{by}'") == cents
        )
