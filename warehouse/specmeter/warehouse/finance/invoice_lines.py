"""Invoice lines that no export has, typed in: seats, commitments, plans, credits and tax."""

import dataclasses
import datetime as dt
import hashlib
from decimal import Context, Decimal

import polars as pl

from specmeter.warehouse import reader, settings
from specmeter.warehouse.bills import entered, periods, spellings
from specmeter.warehouse.bills.bill import SCHEMA, Bill
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import imports
from specmeter.warehouse.finance.ledgers import Submit
from specmeter.warehouse.finance.overlap import DEFAULT_ACCOUNT
from specmeter.warehouse.home import Home

TYPES = {
    **dict.fromkeys(("seats", "commitment", "plan", "fee"), "fixed_fee"),
    **{name: name for name in ("credit", "discount", "tax", "rounding")},
}
_FINEST = Decimal("1e-18")
_WIDE = Context(prec=38)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Line:
    provider: str
    month: dt.date
    type: str
    """One of `TYPES`. A credit or a discount lowers the bill, whichever sign it is given."""
    amount: Decimal
    description: str | None = None
    currency: str = "USD"
    rate: Decimal | None = None
    """US dollars for one unit of `currency`."""
    account: str | None = None
    plan: str | None = None
    """The flat plan that it pays for, as a `[[billing]]` rule names it."""


def add(home: Home, submit: Submit, line: Line) -> imports.Imported:
    """Keep a line. The very same line, typed again, counts once."""
    account, plan = _payer(home, line)
    bill = as_bill(dataclasses.replace(line, account=account, plan=plan))
    return imports.store(home, submit, [bill], account)[0]


def as_bill(line: Line) -> Bill:
    provider = spellings.provider(line.provider.strip())
    if not provider:
        raise SpecmeterError("Say who charges, with --provider.")
    if line.type not in TYPES:
        raise SpecmeterError(
            f"A line's type is one of {', '.join(TYPES)}; not {line.type!r}. Usage comes in a "
            "file, which can be one row under the headings Month and Amount."
        )
    currency = entered.currency(line.currency)
    amount = entered.amount(line.amount)
    amount = -abs(amount) if line.type in ("credit", "discount") else amount
    rate = None if currency == "USD" else entered.rate(line.rate, currency)
    billed = _WIDE.multiply(amount, rate or 1).quantize(_FINEST, context=_WIDE)
    account, plan = line.account, line.plan
    month = line.month.replace(day=1)
    day = periods.month_end(month)
    description = line.description or plan or line.type
    row = {
        "provider": provider,
        "month": month,
        "day": day,
        "last_day": day,
        "plan": plan,
        "line_type": TYPES[line.type],
        "in_ai_total": True,
        "description": description,
        "billed_usd": billed,
        "amount": amount.quantize(_FINEST, context=_WIDE),
        "rounding_usd": Decimal(),
    }
    return Bill(
        file=description,
        sha256=hashlib.sha256(repr((row, account, currency)).encode()).hexdigest(),
        sheet=None,
        format="typed",
        kind="cost",
        provider=provider,
        accounts=(),
        time_zone="UTC",
        days=(day,),
        refreshed_at=None,
        currency=currency,
        rate=rate,
        rows=1,
        total_usd=billed,
        notes=(),
        lines=pl.DataFrame([row], {**SCHEMA, "plan": pl.String}),
    )


def _payer(home: Home, line: Line) -> tuple[str, str | None]:
    """The line's account and plan. The `[[billing]]` rules give either from the other."""
    rules = settings.load(home).billing
    account, plan = line.account, line.plan
    if plan:
        named = {rule.account for rule in rules if (rule.plan or "").lower() == plan.lower()}
        if not named:
            raise SpecmeterError(
                f"No [[billing]] rule in {home.settings} has plan = {plan!r}. Add one that says "
                "whose usage is on the plan."
            )
        return account or _only(named), plan
    if not account:
        sql = "select distinct account from bill_days where provider = $1 and kind in $2"
        provider = spellings.provider(line.provider)
        known = reader.query(home, sql, [provider, ["cost", "usage"]]).rows
        account = _only({name for (name,) in known} or {DEFAULT_ACCOUNT})
    plans = {rule.plan for rule in rules if rule.account == account}
    plan = plans.pop() if len(plans) == 1 and TYPES.get(line.type) == "fixed_fee" else None
    if line.type == "plan" and not plan:
        raise SpecmeterError("Say which plan the fee is for, with --plan.")
    return account, plan


def _only(accounts: set[str]) -> str:
    if len(accounts) > 1:
        raise SpecmeterError(f"Say whose line it is: --account {' or '.join(sorted(accounts))}.")
    return accounts.pop()
