"""What `specmeter prices` shows: rows of `prices`, chosen three ways."""

import datetime as dt
from typing import Any

from specmeter.warehouse import reader, settings
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.columns import PRICE_COLUMNS, rate_column
from specmeter.warehouse.prices.rules import UNITS
from specmeter.warehouse.prices.table import Table
from specmeter.warehouse.rows import Rows
lazy from specmeter.warehouse.prices import lookup
lazy from specmeter.warehouse.prices.schedule import Schedule

_IN_FORCE = """
with in_force as (
    select * from prices
    where tier = 'standard' and endpoint = 'global'
        and coalesce(valid_from <= $1, true) and coalesce($1 <= valid_until, true)
)

select * from in_force
union all by name
select distinct provider, model, 'unpriced' as source
from usage
where coalesce(model, '') not in (select model from in_force)
order by provider, model, first_minute, min_input_tokens
"""

_OF_CALL = """
select
    call_id, calls.provider, calls.model, calls.tier, started_at,
    list_usd, cost_usd, cost_basis, cost_note,
    prices.* exclude (provider, model, tier)
from calls left join prices using (price_id)
where call_id = $1
"""


def in_force(home: Home, day: dt.date) -> Rows:
    """The standard rates on `day` of the models in the warehouse, and the models with none."""
    return reader.query(home, _IN_FORCE, [day])


def of_call(home: Home, call_id: str) -> Rows:
    """A call's cost beside the rate that it got."""
    found = reader.query(home, _OF_CALL, [call_id])
    if not found.rows:
        raise SpecmeterError(f"No call has the id {call_id!r}. Ids are in calls.call_id.")
    return found


def of_model(home: Home, model: str, provider: str | None, day: dt.date) -> Rows:
    """Every rate on `day` of any model, whether or not it was ever called."""
    table = Table(home)
    seller = lookup.seller(table.providers, provider or "", model)
    rates = [
        [row[column] for column in PRICE_COLUMNS]
        for row in Schedule(table, settings.load(home).price, seller or "", model).rows
        if (row["valid_from"] or day) <= day <= (row["valid_until"] or day)
    ]
    if not rates:
        raise SpecmeterError(
            f"{model!r} has no known price{f' at {seller}' if seller else ''} on {day}. "
            "Name its seller with --provider, run `specmeter prices update`, "
            f"or add a [[price]] rule to {home.settings}."
        )
    return Rows(list(PRICE_COLUMNS), rates)


def brief(rates: Rows) -> Rows:
    """`rates` narrowed for a terminal: the user's own rates, and the terms in words."""
    return Rows(
        ["provider", "model", "terms", *UNITS, "source"],
        [
            [
                rate["provider"],
                rate["model"],
                _terms(rate),
                *(rate[rate_column(unit)] for unit in UNITS),
                rate["source"] or "unpriced",
            ]
            for rate in rates.records()
        ],
    )


def _terms(rate: dict[str, Any]) -> str | None:
    if rate["price_id"] is None:
        return None
    terms = [rate["tier"]]
    if rate["endpoint"] != "global":
        terms.append(rate["endpoint"])
    if rate["min_input_tokens"]:
        terms.append(f"over {rate['min_input_tokens'] - 1:,}")
    start, end = (dt.time(*divmod(rate[key], 60)) for key in ("first_minute", "last_minute"))
    if (start, end) != (dt.time(0, 0), dt.time(23, 59)):
        terms.append(f"{start:%H:%M}-{end:%H:%M} UTC")
    if rate["valid_until"]:
        terms.append(f"until {rate['valid_until']}")
    return ", ".join(terms) + (" (assumed)" if rate["note"] else "")
