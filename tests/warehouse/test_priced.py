"""priced.sql at list prices. Expected costs are worked out from the providers' price pages."""

import datetime as dt
import random
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.prices.columns import PRICE_COLUMNS
from tests.support.pricing import price, price_all

GPT = {"provider": "openai", "model": "gpt-5.4"}
SOL = {"provider": "openai", "model": "gpt-5.6-sol"}
ASTRA = {"provider": "openai", "model": "gpt-6.2-astra"}
GEMINI = {"provider": "gcp.gen_ai", "model": "gemini-2.5-pro"}
FLASH = {"provider": "gemini", "model": "gemini-3.8-flash"}
BEDROCK = {"provider": "aws.bedrock", "model": "us.anthropic.claude-sonnet-4-6"}
VERTEX = {"provider": "gcp.vertex_ai", "model": "claude-sonnet-4-5@20250929"}
HAIKU = {"model": "claude-haiku-5-5"}
OPUS = {"model": "claude-opus-5-5"}
EMBEDDING = {"provider": "openai", "model": "text-embedding-3-small"}
DEEPSEEK = {"provider": "deepseek", "model": "deepseek-v4-pro"}
WRITTEN = {"input": 0, "write": 100_000}

EXACT = {
    "cached input": ({"input": 10_000, "read": 90_000}, "0.038"),
    "5-minute writes": (WRITTEN, "0.25"),
    "1-hour writes": (WRITTEN | {"long": 100_000}, "0.40"),
    "12-hour writes": (WRITTEN | {"long": 100_000} | SOL | {"model": "gpt-6.2-sol"}, "0.40"),
    "1-hour writes on Vertex": (WRITTEN | {"long": 100_000} | VERTEX, "0.60"),
    "no write premium, no split": (WRITTEN | {"long": None} | GPT, "0.25"),
    "one token": ({"input": 0, "read": 1, "served": "batch"} | HAIKU, "0.000000005"),
    "batch as Anthropic reports it": ({"served": "batch"}, "0.10"),
    "batch before the table has it": ({"served": "batch", "at": "2026-09-01"}, "0.10"),
    "flex before the table has it": (GPT | {"served": "flex", "at": "2026-09-01"}, "0.125"),
    "early batch follows its day": (SOL | {"served": "batch", "at": "2026-08-20"}, "0.25"),
    "batch on Azure": (GPT | {"provider": "azure.ai.openai", "served": "batch"}, "0.125"),
    "batch on Bedrock": (BEDROCK | {"served": "batch"}, "0.165"),
    "batch spares no search fee": ({"served": "batch", "searches": 3}, "0.13"),
    "flex on Vertex": (FLASH | {"served": "ON_DEMAND_FLEX"}, "0.0375"),
    "priority": (GPT | {"served": "priority"}, "0.50"),
    "priority downgraded": (GPT | {"requested": "priority", "served": "default"}, "0.25"),
    "flex as requested": (GPT | {"requested": "flex"}, "0.125"),
    "auto": (GPT | {"requested": "auto"}, "0.25"),
    "fast": (OPUS | {"served": "standard", "speed": "fast"}, "0.80"),
    "fast and US-only stack": (OPUS | {"speed": "fast", "geo": "us"}, "0.88"),
    "batch excludes fast": (OPUS | {"served": "batch", "speed": "fast"}, "0.20"),
    "ultrafast": (ASTRA | {"served": "ultrafast"}, "2.40"),
    "US-only": ({"geo": "us", "searches": 1}, "0.23"),
    "no geo": ({"geo": "not_available"}, "0.20"),
    "US-only before 4.6": ({"model": "claude-haiku-4-5", "geo": "us"}, "0.10"),
    "OpenAI in the EU": (GPT | {"host": "eu.api.openai.com"}, "0.275"),
    "OpenAI anywhere": (GPT | {"host": "api.openai.com"}, "0.25"),
    "older OpenAI in the EU": (GPT | {"model": "gpt-5", "host": "eu.api.openai.com"}, "0.125"),
    "Bedrock regional": (BEDROCK, "0.33"),
    "Bedrock global": (BEDROCK | {"model": "global.anthropic.claude-sonnet-4-6"}, "0.30"),
    "Vertex regional": (VERTEX | {"host": "us-east5-aiplatform.googleapis.com"}, "0.33"),
    "Vertex global": (VERTEX | {"host": "aiplatform.googleapis.com"}, "0.30"),
    "Gemini API reroutes": (GEMINI, "0.075"),
    "Vertex does not, by name": (GEMINI | {"provider": "gcp.vertex_ai"}, "0.125"),
    "GLM behind Anthropic's API": ({"model": "glm-5.3"}, "0.14"),
    "GLM with no provider": ({"provider": "", "model": "glm-5.3"}, "0.14"),
    "over a cliff": (GPT | {"input": 300_000}, "1.50"),
    "at a cliff": (HAIKU | {"output": 1000}, "0.0105"),
    "a cached token tips it": (HAIKU | {"read": 1, "output": 1000}, "0.05250005"),
    "a total too small to cross": (HAIKU | {"is_total": True}, "0.01"),
    "a total with no cliff": ({"is_total": True, "input": 10**9}, "2000"),
    "before a price cut": (SOL | {"at": "2026-08-20T23:59:59.999999"}, "0.50"),
    "from a price cut": (SOL | {"at": "2026-08-21"}, "0.40"),
    "after it ends": (SOL | {"at": "2026-12-01"}, "0.50"),
    "new year's rise": (FLASH | {"at": "2027-01-01"}, "0.15"),
    "searches": ({"input": 0, "searches": 3}, "0.03"),
    "embeddings have no output": (EMBEDDING | {"output": None}, "0.002"),
    "really free": ({"provider": "google", "model": "gemma-4-31b-it", "output": 9}, "0"),
}

ASSUMED = {
    "no write split": (WRITTEN | {"long": None}, "0.25", "cache lifetime"),
    "a total over a cliff": (HAIKU | {"input": 10**6, "is_total": True}, "0.10", "cliff"),
    "no output": ({"output": None}, "0.20", "output was not reported"),
    "no input": ({"input": None, "output": 1000}, "0.01", "input was not reported"),
    "searches on Bedrock": (BEDROCK | {"searches": 3}, "0.33", "searches are unpriced"),
    "Gemini searches": (FLASH | {"input": 0, "searches": 1000}, "14", "free searches"),
    "no read rate": (GPT | {"model": "gpt-5-pro", "input": 0, "read": 1000}, "0.015", "cache rate"),
    "priority as requested": (GPT | {"requested": "priority"}, "0.50", "as requested"),
    "Anthropic's commitment": ({"served": "priority"}, "0.20", "this tier"),
    "an unheard-of tier": (GPT | {"served": "scale"}, "0.25", "this tier"),
    "a usual multiple": (FLASH | {"served": "priority"}, "0.135", "usual 1.8"),
    "Gemini in a region": (
        FLASH | {"provider": "gcp.vertex_ai", "host": "europe-west4-aiplatform.googleapis.com"},
        "0.0825",
        "1.1",
    ),
    "an unknown host of GLM": ({"provider": "acme", "model": "glm-5.3"}, "0.14", "inferred"),
    "peak hours": (DEEPSEEK | {"at": "2026-12-15T03:59:59"}, "0.132", "time-of-day"),
    "off-peak hours": (DEEPSEEK | {"at": "2026-12-15T04:00"}, "0.066", "time-of-day"),
    "image output": (FLASH | {"model": "gemini-2.5-flash-image"}, "0.03", "text rates"),
}

UNPRICED = {
    "unknown model": ({"model": "acme-1"}, "no price"),
    "no model": ({"provider": "", "model": ""}, "no model"),
    "no usage": ({"input": None, "output": None}, "no usage"),
    "nothing but a zero is known": ({"input": None}, "input was not reported"),
    "no cache split": ({"has_cache_split": False}, "cached input"),
    "only an unpriced unit": (BEDROCK | {"input": 0, "searches": 3}, "searches are unpriced"),
    "listed with no rates": ({"provider": "github-copilot", "model": "gpt-4o"}, "no price"),
    "sold by the second": ({"provider": "openai", "model": "whisper-1"}, "no price"),
    "a negative count": ({"output": -1}, "impossible"),
    "a part above its whole": ({"write": 1, "long": 2}, "impossible"),
    "the largest counts": (dict.fromkeys(("input", "read", "write"), 2**63 - 1), "impossible"),
    "the smallest counts": ({"write": -(2**63), "long": 2**63 - 1}, "impossible"),
    "too dear for the column": ({"input": 10**14}, "million dollars"),
}


@pytest.mark.parametrize(("call", "usd"), EXACT.values(), ids=EXACT)
def test_exact(home, call, usd):
    row = price(home, **call)
    assert (row["list_usd"], row["cost_usd"]) == (Decimal(usd), Decimal(usd))
    assert (row["cost_basis"], row["cost_note"]) == ("exact", None)


@pytest.mark.parametrize(("call", "usd", "reason"), ASSUMED.values(), ids=ASSUMED)
def test_assumed(home, call, usd, reason):
    row = price(home, **call)
    assert (row["cost_usd"], row["cost_basis"]) == (Decimal(usd), "assumed")
    assert reason in row["cost_note"]


@pytest.mark.parametrize(("call", "reason"), UNPRICED.values(), ids=UNPRICED)
def test_unpriced_is_never_zero(home, call, reason):
    row = price(home, **call)
    assert (row["list_usd"], row["cost_usd"], row["cost_basis"]) == (None, None, "unpriced")
    assert reason in row["cost_note"]


def test_a_plan_has_value_but_no_cost(home):
    row = price(home, billing_mode="plan")
    assert (row["list_usd"], row["cost_usd"]) == (Decimal("0.20"), 0)


# The provider shown, the provider and model as sent, and the cost of 100,000 input tokens.
SPELLINGS = [
    ("anthropic", "anthropic.messages", "claude-opus-5-5[1m]", "0.40"),
    ("anthropic", "", "Claude Fable 5.1", "1.00"),
    ("anthropic", "litellm", "anthropic/claude-haiku-4-5-20251001", "0.10"),
    ("anthropic", "openai", "claude-sonnet-5", "0.20"),
    ("openai", "OpenAI", "GPT-5.4-mini-2026-03-17", "0.075"),
    ("openai", "openai.responses", "gpt-5.2-20251211", "0.175"),
    ("openai", "my-gateway", "text-embedding-3-small", "0.002"),
    ("openai", "openai", "ft:gpt-4o-2024-08-06:acme::x1", "0.375"),
    ("google", "google.generative-ai", "models/gemini-3.5-flash", "0.15"),
    ("google", "Google", "gemini-2.0-flash-001", "0.01"),
    ("google", "anthropic", "claude-sonnet-4-5@20250929", "0.30"),
    ("google", "vertex.anthropic.messages", "claude-sonnet-5", "0.20"),
    ("aws", "anthropic", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "0.33"),
    ("aws", "", "bedrock/global.anthropic.claude-sonnet-5", "0.20"),
    ("aws", "AWS", "arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", "0.08"),
    ("aws", "amazon-bedrock", "Claude Sonnet 4.6 (Amazon Bedrock Edition)", "0.33"),
    ("azure", "az.ai.openai", "gpt-4o", "0.25"),
    ("zai", "Z.AI", "GLM-5.3-Flash", "0.015"),
    ("openrouter", "openrouter", "anthropic/claude-sonnet-4.6", "0.30"),
    # genai-prices gives these the price of a model with a similar name.
    ("anthropic", "anthropic", "claude-opus-4-10", None),
    ("anthropic", "anthropic", "claude-sonnet-4-5-turbo", None),
    ("google", "gemini", "gemini-3.8-flash-lite", None),
    ("openai", "openai", "gpt-5-nano-audio", None),
    ("aws", "aws.bedrock", "us.anthropic.claude-sonnet-4-60-v1:0", None),
    # Nothing tells these a price.
    ("aws", "", "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2", None),
    ("ollama", "Ollama", "glm-5.3", None),
    ("acme", "Acme", "house-model", None),
    (None, "", "<synthetic>", None),
]


def test_providers_and_models_as_senders_spell_them(home):
    rows = price_all(home, [{"provider": sent, "model": model} for _, sent, model, _ in SPELLINGS])
    assert [(row["provider"], row["cost_usd"]) for row in rows] == [
        (provider, usd and Decimal(usd)) for provider, _, _, usd in SPELLINGS
    ]


def test_random_calls_agree_with_genai_prices(home):
    """Where it is right: a tier that it has, once it has it; 1-hour writes only if listed."""
    draw = random.Random(2)
    sellers = ("anthropic", "openai", "google", "aws", "zai", "deepseek", "mistral", "x-ai")
    entries = [(p, m) for p in providers if p.id in sellers for m in p.models if m.is_match(m.id)]
    calls, expected = [], []
    while len(calls) < 5000:
        provider, entry = draw.choice(entries)
        at = dt.datetime(2026, 1, 1, tzinfo=dt.UTC) + dt.timedelta(days=draw.random() * 450)
        variants = [
            v for v in entry.price_variants or () if not v.constraint or v.constraint.active(at)
        ]
        context = draw.choice([{}, *(variant.when for variant in variants)])
        listed = entry.get_prices(at, context)
        if listed.input_mtok is None or listed.requests_kcount:
            continue
        uncached, read, write, output = (draw.randrange(10 ** draw.randint(1, 6)) for _ in range(4))
        long = draw.randint(0, write) if listed.cache_write_1h_mtok else 0
        searches = draw.randint(0, 3)
        usage = Usage(
            input_tokens=uncached + read + write,
            cache_read_tokens=read,
            cache_write_tokens=write,
            cache_write_1h_tokens=long,
            output_tokens=output,
            web_searches=searches,
        )
        oracle = calc_price(
            usage,
            entry.id,
            provider_id=provider.id,
            genai_request_timestamp=at,
            price_context=context,
        )
        expected.append(oracle.total_price)
        calls.append(
            {"provider": provider.id, "model": entry.id, "at": at.replace(tzinfo=None).isoformat()}
            | {"served": context.get("processing") or context.get("service_tier")}
            | {"speed": context.get("speed"), "searches": searches, "output": output}
            | {"input": uncached, "read": read, "write": write, "long": long}
        )
    rows = price_all(home, calls)
    wrong = [
        (call, row["list_usd"], usd)
        for call, row, usd in zip(calls, rows, expected, strict=True)
        if row["list_usd"] != usd
    ]
    assert not wrong[:3]


def test_the_tables_have_one_shape_and_stable_ids(home):
    empty = PriceBook(home, []).tables([])
    alone = PriceBook(home, []).tables([(None, "gpt-5.4")])
    among = PriceBook(home, []).tables([("OpenAI", "gpt-5.4"), ("", "gpt-5.4"), (None, None)])
    for name in ("models", "prices"):
        assert empty[name].schema == among[name].schema
    assert among["models"]["sent_provider"].to_pylist() == ["", "", "OpenAI"]
    assert among["prices"] == alone["prices"]
    assert among["prices"].column_names == list(PRICE_COLUMNS)
    assert len(set(among["prices"]["price_id"].to_pylist())) == among["prices"].num_rows > 1
