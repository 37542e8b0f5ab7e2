"""The bills of AWS, Google Cloud and Azure, where models stand among other services."""

import re
from dataclasses import replace
from decimal import Decimal

import polars as pl

from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import Format, Words

_AI_SERVICE = re.compile(
    r"bedrock|claude|anthropic|open ?ai|gemini|vertex|generative (ai|language)|foundry",
    re.IGNORECASE,
)
_NO_SERVICE = re.compile(r"(invoice|tax|credits?|other|unassigned|billing)?", re.IGNORECASE)


def is_ai(service: str, *details: str) -> str:
    if _AI_SERVICE.search(" ".join((service, *details))):
        return "yes"
    return "unknown" if _NO_SERVICE.fullmatch(service) else "no"


def from_sku(sku: str) -> Words:
    """What the name of a SKU or meter tells, in any cloud's abbreviations."""
    text = meaning.spaced(sku)
    is_global = re.search(r"\b(global|glbl|gl)\b", text)
    is_regional = re.search(r"\b(regional|regnl|rgnl|dz|dzone|data zone)\b", text)
    return {
        "token_type": sku,
        "tier": re.sub(r"\bpp\b", "priority", text),
        "region": "global" if is_global else "regional" if is_regional else "",
        "context": "long" if re.search(r"\b(long|longco|lctx)\b", text) else "short",
    }


def _aws(words: Words) -> Words:
    usage_type = words["description"]
    named = re.search(r"product_name\W+([^\"'=]+?)\s*[\"',}]", words["product"])
    product = words["product_name"] or (named[1] if named else "")
    ai = is_ai(words["service"] or product, product, usage_type)
    if ai == "no":
        return {"ai": ai}
    is_marketplace = "MP:" in usage_type.upper()
    own = re.match(r"(?:[A-Z]{2,4}\d?-)?(.+?)-(?:cache|input|output)", usage_type)
    if is_marketplace or "edition" in product.lower():
        model = product
    else:
        model = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", own[1]) if own else ""
    unit = words["unit"]
    if "token" in usage_type.lower() and "token" not in unit.lower():
        size = unit if re.match(r"\d", unit) else "1M" if is_marketplace else "1K"
        unit = f"{size} tokens"
    sku = from_sku(usage_type)
    region = sku["region"] or ("regional" if model else "")
    return sku | {"ai": ai, "model": model, "unit": unit, "region": region}


def _net_cost(rows: pl.DataFrame) -> pl.DataFrame:
    """The unblended cost is a list price only beside a net cost, which includes the discounts."""
    if "net" not in rows or not rows["net"].count():
        return rows.drop("list", strict=False)
    is_repeat = (pl.col("line_type") == "discount") & pl.col("net").is_null()
    return rows.with_columns(amount=pl.when(is_repeat).then(0).otherwise("amount"))


def _google(words: Words) -> Words:
    sku = words["description"]
    is_tokens = meaning.token_kind(sku) and re.search(r"(?i)token|predictions", sku)
    credit = words["credit"] and ("discount" if "discount" in words["credit"].lower() else "credit")
    return from_sku(sku) | {
        "ai": is_ai(words["service"]),
        "type": credit or words["type"],
        "model": meaning.model_in(sku),
        "unit": "tokens" if is_tokens and "count" in words["unit"].lower() else words["unit"],
    }


def _unrounded_list(rows: pl.DataFrame) -> pl.DataFrame:
    """The list cost is in cents, and its rounding must not pass for a discount."""
    if "list" not in rows:
        return rows
    is_same = (pl.col("list") - pl.col("amount")).abs() <= Decimal("0.005")
    return rows.with_columns(list=pl.when(is_same).then("amount").otherwise("list"))


_AFTER_THE_MODEL = re.compile(
    r"[- ](inp|inpt|input|opt|outp|outpt|output|cd|cchd|cached?|batch|pp|longco|shortco|flex"
    r"|gl|glbl|global|dz|regnl|\d{4})\b.*",
    re.IGNORECASE,
)


def _azure(words: Words) -> Words:
    meter = words["description"]
    is_tokens = "token" in meter.lower()
    model = _AFTER_THE_MODEL.sub("", meter) if is_tokens else ""
    # The meters of the GPT-5 family leave the family to the subcategory.
    is_gpt = model[:1].isdigit() and re.search("(?i)gpt|openai", words["family"] or "gpt")
    return from_sku(meter) | {
        "ai": is_ai(words["service"], words["family"], meter),
        "model": model,
        "model_id": f"gpt-{model}" if is_gpt else model,
        "unit": f"{words['unit']} tokens" if is_tokens else words["unit"],
    }


_GOOGLE_REPORT = Format(
    name="gcp_billing_report",
    provider="google",
    time_zone="America/Los_Angeles",
    end_is_inclusive=True,
    totals_rounded_rows=True,
    needs=("Service description|SKU description", "Unrounded subtotal|Subtotal"),
    always=("service", "description"),
    translate=_google,
    adjust=_unrounded_list,
    columns={
        "day": "Date|Usage start date",
        "end": "Usage end date",
        "account": "Billing account ID",
        "workspace": "Project ID|Project name",
        "service": "Service description",
        "description": "SKU description",
        "type": "Cost type",
        "credit": "Credit type",
        "quantity": "Usage amount",
        "unit": "Usage unit",
        "amount": "Unrounded subtotal|Subtotal",
        "list": "List cost|Cost",
    },
)

FORMATS = (
    Format(
        name="aws_cur2",
        provider="aws",
        needs=(
            "line_item_usage_start_date",
            "line_item_usage_type",
            "line_item_unblended_cost|line_item_net_unblended_cost",
        ),
        always=("type",),
        translate=_aws,
        adjust=_net_cost,
        columns={
            "day": "line_item_usage_start_date",
            "end": "line_item_usage_end_date",
            "month": "bill_billing_period_start_date",
            "invoice": "bill_invoice_id",
            "account": "bill_payer_account_id|line_item_usage_account_id",
            "workspace": "line_item_usage_account_id",
            "user": "line_item_iam_principal",
            "type": "line_item_line_item_type",
            "service": "line_item_product_code",
            "product": "product",
            "product_name": "product_product_name|product_name",
            "description": "line_item_usage_type",
            "note": "line_item_line_item_description",
            "quantity": "line_item_usage_amount",
            "unit": "pricing_unit",
            "currency": "line_item_currency_code",
            "amount": "line_item_net_unblended_cost|line_item_unblended_cost",
            "net": "line_item_net_unblended_cost",
            "list": "line_item_unblended_cost",
        },
    ),
    _GOOGLE_REPORT,
    replace(
        _GOOGLE_REPORT,
        name="gcp_cost_table",
        needs=("SKU description", "Cost type|Credit type|Unrounded cost", "Unrounded cost|Cost"),
        columns={**_GOOGLE_REPORT.columns, "amount": "Unrounded cost|Cost", "list": "List cost"},
    ),
    Format(
        name="azure_cost_details",
        provider="azure",
        day_first=False,
        needs=("date", "meterName", "meterCategory", "costInBillingCurrency|costInUsd|cost"),
        always=("type",),
        translate=_azure,
        columns={
            "day": "date",
            "month": "billingPeriodStartDate",
            "month_end": "billingPeriodEndDate",
            "invoice": "invoiceId",
            "account": "billingAccountId|billingAccountName",
            "workspace": "SubscriptionId|subscriptionName",
            "type": "chargeType",
            "service": "meterCategory|publisherName",
            "family": "meterSubCategory|publisherName",
            "description": "meterName|ProductName",
            "quantity": "quantity",
            "unit": "unitOfMeasure",
            "currency": "billingCurrency|billingCurrencyCode",
            "amount": "costInBillingCurrency|cost",
            "usd": "costInUsd",
            "list": "paygCostInBillingCurrency",
        },
    ),
)
