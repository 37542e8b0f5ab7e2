"""FOCUS, the FinOps Foundation's format for any provider."""

import re
from dataclasses import replace

from specmeter.warehouse.bills import spellings
from specmeter.warehouse.bills.formats import clouds, meaning
from specmeter.warehouse.bills.formats.format import Format, Words

_SELL_ONLY_MODELS = ("anthropic", "openai", "openrouter", "zai")


def _translate(words: Words) -> Words:
    # A marketplace's lines name the model's maker, but the cloud sends the invoice.
    provider = spellings.known_provider(words["issuer"]) or words["provider"] or words["issuer"]
    about = f"{words['meter']} {words['description']}"
    details = re.findall(r'"Token(?:Direction|CacheAction)"\s*:\s*"(\w+)"', words["details"])
    stated = " ".join(details).replace("Read", "cache read")
    kinds = [text for text in (stated, words["meter"], about) if meaning.token_kind(text)]
    model = meaning.model_in(f"{words['description']}, {words['service']}, {words['sku']}")
    is_tokens = kinds and "token" in f"{words['unit']} {about}".lower()
    ai = clouds.is_ai(words["service"])
    if (
        meaning.spaced(words["category"]).startswith("ai ")
        or spellings.provider(provider) in _SELL_ONLY_MODELS
        or (model and is_tokens)
    ):
        ai = "yes"
    elif meaning.charge(words["type"]) and words["category"].lower() in ("", "other"):
        ai = "yes" if ai == "yes" else "unknown"
    return clouds.from_sku(about) | {
        "provider": provider,
        "ai": ai,
        "model": model,
        "token_type": kinds[0] if is_tokens else "",
        "unit": _token_unit(words["unit"], about) if is_tokens else words["unit"],
    }


def _token_unit(unit: str, about: str) -> str:
    """Azure's unit is a bare `1K`, and that of the AWS Marketplace is in the description."""
    if re.fullmatch(r"\d+\s*[KM]", unit):
        return f"{unit} tokens"
    return "1M tokens" if unit.lower() == "units" and "million" in about.lower() else unit


_FOCUS = Format(
    name="focus_1_2",
    needs=("BilledCost", "ChargePeriodStart", "ChargeCategory"),
    always=("type", "currency"),
    translate=_translate,
    columns={
        "day": "ChargePeriodStart",
        "end": "ChargePeriodEnd",
        "month": "BillingPeriodStart",
        "invoice": "InvoiceId",
        "account": "BillingAccountId",
        "workspace": "SubAccountId",
        "provider": "ServiceProviderName|ProviderName",
        "issuer": "InvoiceIssuerName",
        "type": "ChargeCategory",
        "category": "ServiceCategory",
        "service": "ServiceName",
        "description": "ChargeDescription",
        "meter": "SkuMeter",
        "sku": "SkuId",
        "details": "SkuPriceDetails",
        "quantity": "ConsumedQuantity|PricingQuantity",
        "unit": "ConsumedUnit|PricingUnit",
        "currency": "BillingCurrency",
        "amount": "BilledCost",
        "usd": "x_BilledCostInUsd",
        "list": "ListCost",
    },
)

FORMATS = (
    replace(
        _FOCUS, name="focus_1_3", needs=(*_FOCUS.needs, "ServiceProviderName|HostProviderName")
    ),
    _FOCUS,
)
