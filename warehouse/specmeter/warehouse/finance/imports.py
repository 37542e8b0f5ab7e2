"""Bills in and out of the warehouse. Nothing is ever deleted, and a failure changes nothing."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import duckdb
import polars as pl

from specmeter.warehouse import reader
from specmeter.warehouse.bills import spellings
from specmeter.warehouse.bills.bill import Bill
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import ledgers
from specmeter.warehouse.finance.claims import Claims
from specmeter.warehouse.finance.ledgers import Submit
from specmeter.warehouse.finance.overlap import DEFAULT_ACCOUNT
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices import lookup
from specmeter.warehouse.prices.table import Table

_COPIED = (
    *("file", "sha256", "sheet", "format", "rows"),
    *("total_usd", "currency", "rate", "time_zone"),
)
_DECISIONS = {name: f"new_{name}" for name in ("bill_imports", "bill_claims")}

_LINES = """
select
    '{import_id}' as import_id,
    bill.* exclude (account, "user"),
    coalesce(cast(account as varchar), '') as account,
    "user" as user_name,
    (select currency from new_bill_imports where import_id = '{import_id}') as currency
from bill_{import_id} as bill
"""
_STORED = """(
select
    lines.* replace (placed.account as account),
    seller,
    coalesce(sent_provider, '') as sent_provider,
    coalesce(sent_model, '') as sent_model
from ({lines}) as lines
inner join placed
    on (lines.import_id, lines.provider, lines.account) = (placed.import_id, placed.provider, named)
left join sold
    on (lines.provider, lines.model, lines.region is not distinct from 'global')
    = (sold.provider, sold.model, is_global)
)"""

_IS_CLOSED = """
from (select unnest(files).sha256 as sha256 from closings where reopened_at is null)
where sha256 = $1
"""
_CLOSED_MONTHS = """
select month, invoice
from closings as c
semi join (from claims where list_contains($1, import_id)) as own
    on (c.month, c.provider) = (own.month, own.provider)
    and list_contains(string_split(c.account, ' + '), own.account)
where reopened_at is null
order by all
"""


class Imported(NamedTuple):
    file: str
    format: str
    rows: int
    total_usd: Decimal | None
    import_id: str
    account: str
    notes: tuple[str, ...]
    """What the user should be told: how it was read, and what it replaced."""


def store(
    home: Home, submit: Submit, bills: Sequence[Bill], account: str | None = None
) -> list[Imported]:
    """Keep bills from `reading.read`, all or none. Each replaces what it covers."""
    account = (account or "").strip() or None
    with ledgers.deciding(home) as snapshot:
        claims = Claims(snapshot)
        snapshot.execute(
            "create temp table placed "
            "(import_id varchar, provider varchar, named varchar, account varchar)"
        )
        imported = []
        for bill in bills:
            try:
                imported.append(_draft(snapshot, claims, bill, account))
            except SpecmeterError as error:
                raise SpecmeterError(f"{bill.file}: {error}") from error
        sources = dict(_DECISIONS)
        if new := claims.rows("select import_id from new_bill_imports"):
            snapshot.register("sold", _sold(home, bills))
            lines = " union all by name ".join(_LINES.format(import_id=each) for (each,) in new)
            sources["bill_lines"] = _STORED.format(lines=lines)
        if claims.rows("from new_bill_claims limit 1"):
            ledgers.append(home, submit, snapshot, sources)
    return imported


def restore(home: Home, submit: Submit, *import_ids: str) -> list[str]:
    """Let replaced or removed imports stand again. Says what that replaced."""
    with ledgers.deciding(home) as snapshot:
        changed = [each for each in import_ids if _status(snapshot, each) != "current"]
        claims = Claims(snapshot)
        notes = [note for each in changed for note in claims.restore(each)]
        if changed:
            ledgers.append(home, submit, snapshot, {"bill_claims": "new_bill_claims"})
        return notes + _if_closed(claims, changed)


def remove(home: Home, submit: Submit, *import_ids: str) -> list[str]:
    """Withdraw imports or typed lines. What they replaced stands again."""
    with ledgers.deciding(home) as snapshot:
        changed = [each for each in import_ids if _status(snapshot, each) != "removed"]
        claims = Claims(snapshot)
        for each in changed:
            claims.remove(each)
        if changed:
            ledgers.append(home, submit, snapshot, {"bill_claims": "new_bill_claims"})
        return _if_closed(claims, changed)


def _if_closed(claims: Claims, import_ids: list[str]) -> list[str]:
    return [
        f"{month:%Y-%m} stays closed against invoice {invoice}; any change is an adjustment."
        for month, invoice in claims.rows(_CLOSED_MONTHS, import_ids)
    ]


def _status(snapshot: duckdb.DuckDBPyConnection, import_id: str) -> str:
    sql = "select status from bill_imports where import_id = $1"
    for (status,) in reader.fetch(snapshot, sql, [import_id]).rows:
        return str(status)
    raise SpecmeterError(f"No import has the id {import_id!r}; `specmeter bill list` shows them.")


def _draft(
    snapshot: duckdb.DuckDBPyConnection, claims: Claims, bill: Bill, given: str | None
) -> Imported:
    if given and len(bill.accounts) > 1:
        raise SpecmeterError(
            f"It names several accounts ({', '.join(bill.accounts[:3])}). Leave out --account."
        )
    twins = claims.rows(
        """
        select import_id, given_account from imports
        where sha256 = $1 and sheet is not distinct from $2 and import_id in (
            select import_id from claims group by import_id having not arg_max(is_removal, step)
        )
        order by imported_at
        """,
        *(bill.sha256, bill.sheet),
    )
    given = given or (twins[-1][1] if twins else None)
    tokens = bill.lines["tokens"].sum()
    # The same file, read in another way, is another import.
    reading = (bill.sheet, sorted(bill.columns.items()), bill.provider, bill.days, bill.currency)
    identity = (bill.sha256, *reading, bill.total_usd, tokens, given)
    import_id = hashlib.sha256(repr(identity).encode()).hexdigest()[:8]

    notes = list(bill.notes)
    if import_id in dict(twins):
        notes.append(f"It was imported before, as {import_id}; nothing changed.")
        if not claims.rows("from days where import_id = $1 limit 1", import_id):
            notes.append(f"It has been replaced since; `bill restore {import_id}` brings it back.")
    else:
        for twin, its_account in twins:
            if its_account in (None, given):
                if claims.rows(_IS_CLOSED, bill.sha256):
                    raise SpecmeterError("A closed month rests on this file. Reopen it first.")
                claims.remove(twin)
                notes.append(f"It takes the place of {twin}, an earlier import of the same file.")
            else:
                notes.append(f"The same file also counts for account {its_account}, as {twin}.")
        is_known = claims.rows("from imports where import_id = $1", import_id)
        notes += (
            claims.restore(import_id)
            if is_known
            else _new(snapshot, claims, bill, import_id, given)
        )
        notes += _if_closed(claims, [import_id])
    held = claims.rows("select distinct account from claims where import_id = $1", import_id)
    accounts = ", ".join(sorted(account for (account,) in held))
    return Imported(
        bill.file, bill.format, bill.rows, bill.total_usd, import_id, accounts, tuple(notes)
    )


def _new(
    snapshot: duckdb.DuckDBPyConnection,
    claims: Claims,
    bill: Bill,
    import_id: str,
    given: str | None,
) -> list[str]:
    now = ledgers.now()
    refreshed = bill.refreshed_at and bill.refreshed_at.replace(tzinfo=None)
    ledgers.insert(
        snapshot,
        "bill_imports",
        import_id=import_id,
        imported_at=now,
        given_account=given,
        kind="typed" if bill.format == "typed" else bill.kind,
        counted_until=refreshed or now,
        **{name: getattr(bill, name) for name in _COPIED},
    )
    lines = bill.lines
    if "plan" not in lines:
        lines = lines.with_columns(plan=pl.lit(None, pl.String))
    snapshot.register(f"bill_{import_id}", lines.to_arrow())
    claims.add_lines(f"({_LINES.format(import_id=import_id)})")
    parts = claims.rows(
        "select distinct provider, account from cells where import_id = $1 order by all", import_id
    )
    notes = []
    for provider, named in parts or [(bill.provider, "")]:
        # Beside several named accounts, a line that names none belongs to no one of them.
        is_shared = not named and len(bill.accounts) > 1
        account, told = claims.place(
            import_id, provider, named, bill.days, DEFAULT_ACCOUNT if is_shared else given
        )
        claims.rows(
            "insert into placed values ($1, $2, $3, $4)", import_id, provider, named, account
        )
        notes += told
    return notes


def _sold(home: Home, bills: Sequence[Bill]) -> pl.DataFrame:
    """The names under which the price list knows each billed model."""
    providers = Table(home).providers
    is_global = pl.col("region").eq_missing("global")
    billed = {
        row
        for bill in bills
        for row in bill.lines.select("provider", "model", is_global).unique().drop_nulls().rows()
    }
    rows = []
    for provider, model, is_anywhere in billed:
        # A marketplace lists a model under ids of its own, with a cheaper one for global routing.
        listed = providers[provider].models if provider in ("aws", "openrouter") else []
        own = [entry.id for entry in listed if spellings.model_id(entry.id) == model]
        name = next((n for n in own if n.startswith("global.") == is_anywhere), model)
        name = name.replace("regional.", "us.", 1)
        seller = lookup.seller(providers, provider, name) or ""
        rows.append((provider, model, is_anywhere, seller, provider, name))
    schema = dict.fromkeys(
        ("provider", "model", "is_global", "seller", "sent_provider", "sent_model"), pl.String()
    )
    return pl.DataFrame(rows, {**schema, "is_global": pl.Boolean()}, orient="row")
