"""Each format's samples, and the rows of real bills that the samples lack."""

import datetime as dt
import hashlib
import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from specmeter.warehouse.bills.bill import SCHEMA
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.bills.reading import read
from specmeter.warehouse.bills.spellings import model_id
from specmeter.warehouse.errors import SpecmeterError

CORPUS = Path(__file__).parents[1] / "corpus" / "bills"
EXPECTED = json.loads((CORPUS / "expected.json").read_text())


def sample(name):
    return (CORPUS / name).read_text(encoding="utf-8-sig")


@pytest.fixture
def bill(tmp_path):
    def from_text(text, **options):
        (tmp_path / "bill").write_text(text, encoding="utf-8")
        return read(tmp_path / "bill", Options(**options))

    return from_text


@pytest.mark.parametrize("name", EXPECTED)
def test_sample(bill, name):
    expected, found = EXPECTED[name], read(CORPUS / name, Options())
    lines = found.lines
    assert (found.format, found.rows) == (expected["format"], expected["rows"])
    assert found.total_usd == (expected["total_usd"] and Decimal(expected["total_usd"]))
    assert set(lines["in_ai_total"]) == {not expected.get("estimate")}
    assert found.sha256 == hashlib.sha256((CORPUS / name).read_bytes()).hexdigest()
    assert lines.schema == SCHEMA
    assert (lines["tokens"].count() > 0) == ("tokens" in expected)

    def tokens(*kinds):
        return lines.filter(pl.col("token_kind").is_in(kinds))["tokens"].sum()

    counted = {
        "input_total": tokens("uncached_input", "cache_read", "cache_write", "cache_write_long"),
        "input_uncached": tokens("uncached_input"),
        "cache_write": tokens("cache_write", "cache_write_long"),
        **{kind: tokens(kind) for kind in ("cache_read", "cache_write_long", "output")},
    }
    assert counted.items() >= expected.get("tokens", {}).items()
    if "list_usd" in expected:
        assert lines["list_usd"].sum() == Decimal(expected["list_usd"])
    if "web_searches" in expected:
        assert lines.filter(line_type="tool_fee")["requests"].sum() == expected["web_searches"]
    if "invoice_total_usd" in expected:
        with pytest.raises(SpecmeterError, match="The total above the table is 9"):
            bill(sample(name).replace(expected["invoice_total_usd"], "9", 1))


@pytest.mark.parametrize(
    ("provider", "models"),
    [
        ("anthropic", {"claude-opus-5-5", "claude-sonnet-5", "claude-haiku-4-5"}),
        ("openai", {"gpt-6.1-sol", "gpt-5.4", "gpt-5.6-sol"}),
    ],
)
def test_views_of_one_bill_agree_on_days_models_and_kinds(provider, models):
    views = [read(path, Options()) for path in CORPUS.glob(f"{provider}_*")]
    used = [view.lines.drop_nulls("token_kind") for view in views]
    assert len({frozenset(each.select("day", "model", "token_kind").rows()) for each in used}) == 1
    assert set(used[0]["model"]) == models
    assert {view.days for view in views} == {tuple(dt.date(2026, 11, n) for n in range(9, 13))}


@pytest.mark.parametrize(
    "name",
    [
        "Claude Haiku 4.5 (Amazon Bedrock Edition)",
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "claude-haiku-4-5@20251001",
        "anthropic/claude-haiku-4.5",
    ],
)
def test_a_model_has_one_id_in_bills_and_calls(name):
    assert model_id(name) == "claude-haiku-4-5"


def test_an_idle_last_day_is_covered(bill):
    found = bill(sample("openai_dashboard_cost.csv") + "1794528000,1794614400" + "," * 15 + "\n")
    assert (found.rows, found.days[-1]) == (14, dt.date(2026, 11, 13))


def test_openai_line_items(bill):
    lines = bill(sample("openai_dashboard_cost.csv")).lines
    assert lines.filter("long_context")["tokens"].to_list() == [391058, 7610]
    assert set(lines.filter(tier="priority")["model"]) == {"gpt-5.6-sol"}
    assert lines.filter(line_type="tool_fee").select("requests", "source_row").row(0) == (85, 6)


def test_openai_long_strings_and_thousands(bill):
    text = sample("openai_costs.json").replace("7.358482", '"0E-6176"')
    found = bill(text.replace('"tokens"', '"1000_tokens"', 1))
    assert found.total_usd == Decimal("98.617325")
    assert found.lines["tokens"][0] == 3_679_241_000


def cur(line_type, code, usage_type, cost, product=""):
    times = "2026-11-01T00:00:00Z,111122223333,{},2026-11-01T00:00:00Z,2026-12-01T00:00:00Z"
    return f"{times.format(line_type)},{code},{usage_type},,1,Units,USD,{cost},{product}\n"


def test_other_cloud_services_stay_out_of_the_ai_total(bill):
    found = bill(
        sample("aws_cur2_bedrock.csv")
        + cur("Usage", "AmazonEC2", "BoxUsage:m5.large", "100")
        + cur("Tax", "AmazonEC2", "", "20")
        + cur("Tax", "exampleproductcode0000001", "", "8")
        + cur("Credit", "AmazonBedrock", "USE1-NovaPro-input-tokens", "-0.42900897")
        + cur("Credit", "", "", "-4")
    )
    assert (found.rows, found.total_usd) == (15, 180)
    assert found.lines.filter("in_ai_total")["billed_usd"].sum() == 60
    added = found.lines[10:]
    assert added["line_type"].to_list() == ["other", "other", "tax", "credit", "credit"]
    assert added["tokens"].count() == 0
    assert found.days[-1] == dt.date(2026, 11, 12)
    assert "row 16" in found.notes[0]


def test_a_net_cost_includes_its_discount_line(bill):
    found = bill(
        "line_item_usage_start_date,line_item_line_item_type,line_item_product_code,"
        "line_item_usage_type,line_item_unblended_cost,line_item_net_unblended_cost\n"
        "2026-11-09,Usage,AmazonBedrock,USE1-NovaPro-input-tokens,10,9\n"
        "2026-11-09,EdpDiscount,AmazonBedrock,USE1-NovaPro-input-tokens,-1,\n"
    )
    assert (found.total_usd, found.lines["list_usd"][0]) == (9, 10)


def test_google_tax_footer_counts_when_it_is_not_zero(bill):
    text = sample("gcp_billing_report.csv").replace("Tax,0.000000,0.00", "Tax,48.977065,48.98")
    found = bill(
        text.replace("Filtered total,244.885327,244.89", "Filtered total,293.862392,293.86")
    )
    assert (found.rows, found.total_usd) == (6, Decimal("293.862392"))
    assert found.time_zone == "America/Los_Angeles"
    assert found.lines["list_usd"][0] == Decimal("42.365408")


def test_a_report_without_dates_needs_its_month(bill):
    text = "".join(
        line.partition(",")[2] for line in sample("gcp_billing_report.csv").splitlines(1)
    )
    with pytest.raises(SpecmeterError, match="--month"):
        bill(text)
    found = bill(text, month=dt.date(2026, 11, 1))
    assert (found.rows, len(found.days), found.total_usd) == (5, 30, Decimal("244.885327"))


def test_a_dollar_sign_may_be_australian(bill):
    text = sample("gcp_cost_table.csv").replace("Currency,USD", "Currency,AUD")
    with pytest.raises(SpecmeterError, match=r"Q10 .* in AUD.*--rate"):
        bill(text)
    found = bill(text, rate=Decimal("0.65"))
    assert (found.currency, found.rate) == ("AUD", Decimal("0.65"))
    assert found.total_usd == Decimal("244.885327") * Decimal("0.65")
    assert found.lines["amount"].sum() == Decimal("244.885327")
    assert set(found.lines["invoice"]) == {"9000000011"}
    assert found.accounts == ("000000-000000-000000",)


def test_the_files_own_dollars_come_before_a_rate(bill):
    text = sample("azure_cost_details.csv").replace("USD,USD,67.052185", "USD,USD,60")
    found = bill(text.replace("USD,USD", "EUR,USD"), rate=Decimal(2))
    assert (found.total_usd, found.currency, found.rate) == (Decimal("281.10490395"), "EUR", None)
    assert found.lines["amount"][0] == 60


def test_two_currencies_are_refused(bill):
    with pytest.raises(SpecmeterError, match=r"D2 .* EUR.*D3 .* USD"):
        bill(sample("focus_1_2.csv").replace("USD", "EUR", 1), rate=Decimal(1))


def test_focus_names_the_cloud_that_invoices(bill):
    text = sample("focus_1_3.csv")
    assert bill(text.replace("-3,Example Cloud", "-3,Amazon Web Services")).provider == "aws"
    assert bill(text, provider="Z.AI").provider == "zai"


def test_openrouter_searches_are_tool_fees(bill):
    found = bill(sample("openrouter_activity.csv").replace("0.077616,", "0.077616,0.02"))
    assert found.total_usd == Decimal("0.199417")
    fee = found.lines.filter(line_type="tool_fee").select("billed_usd", "request_id")
    assert fee.rows() == [(Decimal("0.02"), "gen-1794218400-example0000")]


def test_a_mapping_reads_any_table(bill):
    text = (
        "Tag,Team,Modell,Kosten (€),Ausgabe\n09.11.2026,Tax,GLM-5.3,4.40,1000000\n"
        "10.11.2026,Credit Risk,GLM-5.3,2.20,500000\n30.11.2026,,Coding Plan,18,\n"
        "30.11.2026,Total,,24.60,\n"
    )
    mapping = {"day": "tag", "workspace": "Team", "model": "Modell", "amount": "Kosten"}
    options = {"mapping": mapping | {"output": "Ausgabe"}, "rate": Decimal("1.5")}
    with pytest.raises(SpecmeterError, match="--map day="):
        bill(text)
    with pytest.raises(SpecmeterError, match="--provider"):
        bill(text, **options)
    found = bill(text, provider="z.ai", **options)
    assert (found.provider, found.rows, found.total_usd) == ("zai", 3, Decimal("36.90"))
    assert found.lines.drop_nulls("amount")["line_type"].to_list() == [
        "usage",
        "usage",
        "fixed_fee",
    ]
    assert found.lines.filter(model="glm-5.3")["tokens"].sum() == 1_500_000


def test_cached_tokens_above_the_input_are_refused(bill):
    with pytest.raises(SpecmeterError, match=r"L2 .* less than its cached part"):
        bill(sample("openai_dashboard_usage.csv").replace("26151189.0", "5"))


def pages_of(name):
    buckets = json.loads(sample(name))["data"]
    return [{"data": [each], "has_more": each is not buckets[-1]} for each in buckets]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".json")])
def test_pages_however_they_are_joined(bill, name):
    pages, whole = pages_of(name), read(CORPUS / name, Options())
    lines = list(map(json.dumps, pages))
    for text in (json.dumps(pages, indent=1), "\r\n".join(lines), "\ufeff" + "".join(lines)):
        assert bill(text).lines.equals(whole.lines)
    with pytest.raises(SpecmeterError, match="is missing"):
        bill(json.dumps(pages[:-1]))
    with pytest.raises(SpecmeterError, match="same usage"):
        bill(sample(name) * 2)


def test_a_missing_middle_page_is_refused_and_order_is_free(bill):
    pages = pages_of("anthropic_cost_report.json")
    with pytest.raises(SpecmeterError, match="after page 1 is missing"):
        bill(json.dumps([pages[0], *pages[2:]]))
    assert bill(json.dumps(pages[::-1])).total_usd == Decimal("110.0717378")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (sample("openai_costs.json") + sample("openai_usage_completions.json"), "mixes"),
        (sample("anthropic_analytics_cost.json").replace('p_id": null', 'p_id": "g"'), "overlap"),
        (sample("openai_costs.json")[:900], "not valid JSON"),
        ('{"error": {"type": "authentication_error"}}', "error from the API"),
        ('{"data": [3]}', "not the pages"),
        ('{"a":' * 100_000, "not the pages"),
        ("[]", "no results"),
    ],
    ids=range(7),
)
def test_json_that_is_no_report(bill, text, message):
    with pytest.raises(SpecmeterError, match=message):
        bill(text)
