"""Closing a month against its invoice, and reopening it."""

import datetime as dt
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from specmeter.warehouse import reader
from specmeter.warehouse.bills import entered, periods
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import ledgers
from specmeter.warehouse.finance.ledgers import Submit
from specmeter.warehouse.finance.months import CELL_COLUMNS, DIMENSIONS, Month, owned_by
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows, usd

_CENT = Decimal("0.01")

_OWN_LINES = """
from bill_lines as l
semi join bill_sides as s on (l.provider, l.account) = (s.provider, s.own_account)
    and s.side <> 'metered'
where kind <> 'estimate'
"""
_TOTALS = f"""
select
    currency,
    coalesce(sum(amount) filter (billed_usd is not null), 0) as amount,
    coalesce(sum(billed_usd), 0) as usd,
    coalesce(sum(amount) filter (excluded_usd is not null), 0) as other_amount,
    coalesce(sum(excluded_usd), 0) as other_usd,
    coalesce(sum(rounding_usd), 0) as steps,
    count(distinct (line_type, model, token_kind)) as items
from ({_OWN_LINES})
where amount is not null
group by currency
"""
_EVIDENCE = f"""
update new_closings set
    files = (
        select list({{'file': file, 'sha256': sha256}} order by imported_at)
        from ledger_bill_imports() semi join ({_OWN_LINES}) using (import_id)
    ),
    prices = (
        select to_json(list(used order by provider, model, price_id))
        from (select cast(columns(*) as varchar) from prices semi join bill_sides using (price_id))
            as used
    )
"""


@dataclass(frozen=True, kw_only=True)
class Invoice:
    number: str
    total: Decimal
    currency: str | None = None
    """By default, that of the bill."""
    rate: Decimal | None = None
    """US dollars for one unit of `currency`, for lines that are in another."""
    accept_difference: bool = False
    """Close even if the total is not that of the bill. The difference is `unexplained`."""


def close(
    home: Home,
    submit: Submit,
    month: dt.date,
    invoice: Invoice,
    provider: str | None = None,
    account: str | None = None,
) -> str:
    """Freeze one account's month with its prices and file hashes. Says what was done."""
    if not invoice.number.strip():
        raise SpecmeterError("Give the invoice's number.")
    with ledgers.deciding(home) as snapshot:
        opened = Month(snapshot, month, provider, account)
        if opened.month >= ledgers.now().date().replace(day=1):
            raise SpecmeterError(f"{month:%Y-%m} is not over yet.")
        billed = [each for each in opened.accounts().records() if each["status"] != "no bill"]
        chosen = _only(billed, f"{month:%Y-%m} has no costs; import its bill first.")
        whose = {"provider": chosen["provider"], "account": chosen["account"]}
        if chosen["status"] == "closed":
            raise SpecmeterError(
                f"{month:%Y-%m} is already closed, against invoice {chosen['invoice']}. "
                "Reopen it first, with --reopen REASON."
            )
        opened.chargeback("spec")
        for relation in ("bill_sides", "bill_comparison", "chargeback"):
            unchosen = f"delete from {relation} where (provider, account) <> ($1, $2)"
            opened.fetch(unchosen, *whose.values())
        currency, other, difference = _tie(opened, whose["account"], invoice)

        closing_id = uuid.uuid4().hex[:8]
        frozen = ("closings", "closed_cells", "closed_shares")
        ledgers.draft(snapshot, *frozen)
        ledgers.insert(
            snapshot,
            "closings",
            closing_id=closing_id,
            month=opened.month,
            invoice=invoice.number.strip(),
            invoice_total=invoice.total,
            other_amount=other,
            currency=currency,
            closed_at=ledgers.now(),
            **whose,
        )
        opened.fetch(_EVIDENCE)
        _freeze(opened, closing_id, difference, has_other=bool(other))
        ledgers.append(home, submit, snapshot, {name: f"new_{name}" for name in frozen})
    said = (
        f"Closed {month:%Y-%m} for {whose['provider']}, account {whose['account']}, against "
        f"invoice {invoice.number} of {usd(invoice.total, 2)} {currency}."
    )
    if chosen["status"] == "provisional":
        said += " The provider may still revise it; revisions will appear as adjustments."
    return said


def reopen(
    home: Home,
    submit: Submit,
    month: dt.date,
    reason: str,
    provider: str | None = None,
    account: str | None = None,
) -> str:
    """Reopen a closed month. The closing and the reason stay on record."""
    if not reason.strip():
        raise SpecmeterError("Give the reason for reopening.")
    with ledgers.deciding(home) as snapshot:
        closed = Month(snapshot, month, provider, account).fetch(
            "from closings where reopened_at is null"
        )
        chosen = _only(closed.records(), f"{month:%Y-%m} is not closed.")
        ledgers.draft(snapshot, "reopenings")
        row = {"closing_id": chosen["closing_id"], "reopened_at": ledgers.now(), "reason": reason}
        ledgers.insert(snapshot, "reopenings", **row)
        ledgers.append(home, submit, snapshot, {"reopenings": "new_reopenings"})
    return f"Reopened {month:%Y-%m} for {chosen['provider']}, account {chosen['account']}."


def history(
    home: Home,
    month: dt.date | None = None,
    provider: str | None = None,
    account: str | None = None,
) -> Rows:
    """Every closing, or those of a month, provider or account; reopened ones too."""
    return reader.query(
        home,
        "select strftime(month, '%Y-%m') as month, provider, account, invoice, invoice_total, "
        "currency, closed_at, reopened_at, reason from closings "
        f"where ($1::date is null or closings.month = $1) and {owned_by(provider, account)} "
        "order by closed_at",
        [month and month.replace(day=1)],
    )


def _only(accounts: list[dict[str, Any]], if_none: str) -> dict[str, Any]:
    if not accounts:
        raise SpecmeterError(if_none)
    if len(accounts) > 1:
        choices = "; ".join(f"{each['provider']}, {each['account']}" for each in accounts)
        raise SpecmeterError(f"Say whose invoice it is, with --provider and --account: {choices}.")
    return accounts[0]


def _tie(month: Month, account: str, invoice: Invoice) -> tuple[str, Decimal, dict[str, Decimal]]:
    """The currency, the invoice's non-AI part, and its difference from the bill by line."""
    total = entered.amount(invoice.total)
    if total != total.quantize(_CENT):
        raise SpecmeterError(f"An invoice's total is in whole cents, unlike {total}.")
    totals = month.fetch(_TOTALS).records()
    currencies = sorted(each["currency"] for each in totals)
    if not invoice.currency and len(currencies) > 1:
        raise SpecmeterError(
            f"The bill has lines in {' and '.join(currencies)}. Pass the invoice's --currency."
        )
    currency = entered.currency(invoice.currency or currencies[0])
    ai = other = Decimal()
    rate = Decimal(1) if currency == "USD" else invoice.rate
    for each in totals:
        if each["currency"] == currency:
            ai, other = ai + each["amount"], other + each["other_amount"]
            rate = rate or (each["usd"] / each["amount"] if each["amount"] else None)
    for each in totals:
        if each["currency"] != currency:
            rate = entered.rate(rate, currency)
            ai, other = ai + each["usd"] / rate, other + each["other_usd"] / rate
    rate = entered.rate(rate, currency)

    # The total may be that of the whole cloud invoice, or of its AI lines.
    if abs(total - ai) <= abs(total - ai - other):
        other = Decimal()
    other = other.quantize(_CENT)
    difference = round((total - other - ai) * rate, 18)
    # The export may round each of its rows, and the invoice each of its items.
    slack = sum(each["steps"] + each["items"] * _CENT * max(rate, 1) for each in totals) / 2
    is_rounding = abs(difference) <= max(slack, _CENT)
    if not is_rounding and not invoice.accept_difference:
        raise SpecmeterError(
            f"The invoice is {usd(total, 2)} {currency}, but the bill of account {account} adds up "
            f"to {usd(ai + other, 2)}, which is {usd(abs(total - other - ai), 2)} "
            f"{'less' if difference > 0 else 'more'}. Type in what is missing with `bill add`, or "
            "pass --accept-difference to leave it unexplained."
        )
    line = "rounding_usd" if is_rounding else "unexplained_usd"
    return currency, other, {line: difference, "billed_usd": difference}


def _freeze(
    month: Month, closing_id: str, difference: dict[str, Decimal], *, has_other: bool
) -> None:
    month.fetch(
        f"insert into new_closed_cells by name select $1 as closing_id, {CELL_COLUMNS} "
        "from bill_comparison",
        closing_id,
    )
    zeros = {name: Decimal() for name in CELL_COLUMNS.split(", ") if name.endswith("_usd")}
    last_day = periods.month_end(month.month)
    tie = {"closing_id": closing_id, "day": last_day, "line_type": "invoice"}
    ledgers.insert(month.snapshot, "closed_cells", **tie, **zeros | difference)
    month.fetch(
        """
        insert into new_closed_shares
        select $1, dimension, name, share, weight from chargeback
        union all
        select $1, unnest($3), null, 'not_ai', 0 where $2
        """,
        *(closing_id, has_other, list(DIMENSIONS)),
    )
