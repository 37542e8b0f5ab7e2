"""A chargeback as FOCUS 1.2, for a FinOps tool."""

import json

from specmeter.warehouse.bills import periods
from specmeter.warehouse.finance.months import Month
from specmeter.warehouse.rows import Rows

_COLUMNS = (
    *("BilledCost", "ContractedCost", "EffectiveCost", "ListCost", "BillingCurrency"),
    *("BillingAccountId", "BillingAccountName", "InvoiceId"),
    *("InvoiceIssuerName", "ProviderName", "PublisherName"),
    *("BillingPeriodStart", "BillingPeriodEnd", "ChargePeriodStart", "ChargePeriodEnd"),
    *("ChargeCategory", "ChargeClass", "ChargeFrequency", "ChargeDescription"),
    *("PricingQuantity", "PricingUnit", "ServiceCategory", "ServiceName", "Tags"),
)


def rows(month: Month, by: str) -> Rows:
    """One charge for each share, its part of fees, credits and tax included."""
    after = periods.next_month(month.month)
    period = [f"{day}T00:00:00Z" for day in (month.month, after)]
    charges = []
    for _, provider, account, invoice, name, amount, currency, share in month.chargeback(by).rows:
        is_ai = share != "not_ai"
        service = ("AI and Machine Learning", "AI models") if is_ai else ("Other", "Other services")
        tags = {by: name} if share == "metered" else {"share": share}
        charges.append(
            (
                *(amount, amount, amount, amount, currency),
                *(account, account, invoice),
                *(provider, provider, provider),
                *period * 2,
                *("Usage", None, "Usage-Based", f"Share of the month's bill by {by}"),
                *("1.0", "Units", *service, json.dumps(tags, ensure_ascii=False)),
            )
        )
    return Rows(_COLUMNS, charges)
