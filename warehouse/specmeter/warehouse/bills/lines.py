"""From rows with roles to the lines of a bill."""

import collections
import unicodedata

import polars as pl

from specmeter.warehouse.bills.bill import SCHEMA, TOKEN_KINDS
from specmeter.warehouse.bills.cells import Source
from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import COPIED, COUNTS, DATES, NUMBERS, Words
from specmeter.warehouse.bills.tables.numbers import LIMIT
from specmeter.warehouse.bills.tables.table import ROW
from specmeter.warehouse.bills.typed import TYPED
from specmeter.warehouse.errors import SpecmeterError

_MEANING = pl.Schema(
    {name: SCHEMA.get(name, pl.Int64) for name in meaning.Meaning._fields} | {"is_ai": pl.Boolean}
)
_AMOUNTS = ("billed_usd", "list_usd", "amount", "rounding_usd")


def with_meanings(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """Replace the words by what they mean, working out each distinct set of words once."""
    format = source.format
    roles = [role for role in source.positions if role not in (*DATES, *NUMBERS, *COPIED)]
    roles.append(TYPED)
    distinct = rows.select(roles).unique()
    meanings = []
    for row in distinct.iter_rows(named=True):
        words: Words = collections.defaultdict(str)
        words.update({role: unicodedata.normalize("NFKC", row[role] or "") for role in roles})
        words.update(format.translate(words) if format.translate else {})
        words["provider"] = format.provider or source.options.provider or words["provider"]
        if typed := words[TYPED]:
            # A label may stand in any column, where it names no model.
            words.update(type=typed, model="", ai=words["ai"] if words["service"] else "unknown")
        meanings.append(meaning.of(words))
    found = pl.DataFrame(meanings, _MEANING, orient="row")

    is_ai, line_type = pl.col("is_ai"), pl.col("line_type")
    if "service" in roles:
        # Tax and credits may name a marketplace product only by its code.
        found = found.with_columns(distinct["service"])
        of_ai = (is_ai & (line_type == "usage")).any().over("service") & (line_type != "usage")
        found = found.with_columns(is_ai=is_ai | (of_ai & pl.col("service").is_not_null()))
    is_other = is_ai.eq_missing(False)
    about_models = pl.exclude("provider", "line_type", "is_ai", "service")
    found = found.with_columns(
        pl.when(~is_other).then(about_models).name.keep(),
        line_type=pl.when(is_other).then(pl.lit("other", pl.Categorical)).otherwise(line_type),
        in_ai_total=~is_other & (format.kind != "estimate"),
    ).drop("service", strict=False)

    places = rows.select(roles).join(
        distinct.with_row_index("at"), on=roles, nulls_equal=True, how="left", maintain_order="left"
    )["at"]
    texts = [role for role in ("label", "note", "description") if role in rows]
    rows = rows.with_columns(description=pl.coalesce(texts))
    spent = {*roles, *texts} - {"description"}
    return rows.drop(spent).with_columns(found[places])


def build(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """One line for a row's charge, and one for each count that stands beside it."""
    rows = _with_counts(source, rows)
    kinds = [kind for kind in TOKEN_KINDS if kind in rows]
    extra = [
        _beside(rows.filter(pl.col(kind) != 0), token_kind=pl.lit(kind), tokens=pl.col(kind))
        for kind in kinds
    ]
    tool_fee = {"line_type": pl.lit("tool_fee"), "token_kind": pl.lit(None)}
    if "searches" in rows:
        searched = rows.filter(pl.col("searches") != 0)
        extra.append(_beside(searched, requests=pl.col("searches"), **tool_fee))
    if "search_cost" in rows:
        fee = pl.col("search_cost")
        is_part = (fee > 0) & (fee <= pl.col("amount"))
        fee_usd = fee * (pl.col("billed_usd") / pl.when(is_part).then("amount"))
        extra.append(_beside(rows.filter(is_part), amount=fee, billed_usd=fee_usd, **tool_fee))
        rows = rows.with_columns(
            amount=pl.col("amount") - pl.when(is_part).then(fee).otherwise(0),
            billed_usd=pl.col("billed_usd") - fee_usd.fill_null(0),
        )
    lines = _shaped(rows)
    if source.format.kind == "usage":
        lines = lines.filter(pl.any_horizontal(pl.col("requests", "tokens").is_not_null()))
    return pl.concat([lines, *extra]).sort(ROW, maintain_order=True) if extra else lines


def _with_counts(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """Whole numbers of tokens, in kinds that do not overlap."""
    for role in (role for role in COUNTS if role in rows):
        _refuse(source, rows, role, pl.col(role).round() != pl.col(role), "is not a whole number")
    rows = rows.with_columns(pl.col(role).cast(pl.Int64) for role in COUNTS if role in rows)

    def count(role: str) -> pl.Expr:
        return pl.col(role) if role in rows else pl.lit(None, pl.Int64)

    long = count("cache_write_long").fill_null(0)
    if "all_writes" in rows:
        rows = rows.with_columns(
            cache_write=pl.coalesce(count("all_writes") - long, count("cache_write"))
        )
        _refuse(source, rows, "all_writes", count("cache_write") < 0, "is less than its parts")
    if "input" in rows:
        cached = count("cache_read").fill_null(0) + count("cache_write").fill_null(0) + long
        rows = rows.with_columns(uncached_input=count("input") - cached)
        _refuse(source, rows, "input", count("uncached_input") < 0, "is less than its cached part")
    if "quantity" in rows:
        quantity, per_unit = pl.col("quantity"), pl.coalesce("tokens_per_unit", "requests_per_unit")
        is_huge = quantity.abs().cast(pl.Int64) > LIMIT // per_unit
        _refuse(source, rows, "quantity", is_huge, f"is over {LIMIT:,} tokens")
        whole = (quantity * per_unit).round().cast(pl.Int64)
        rows = rows.with_columns(
            tokens=pl.when(pl.col("tokens_per_unit").is_not_null()).then(whole),
            requests=pl.when(pl.col("requests_per_unit").is_not_null())
            .then(whole)
            .otherwise(count("requests")),
        )
    if "request_id" in rows and "requests" not in rows:
        is_request = pl.col("request_id").is_not_null() & (pl.col("line_type") == "usage")
        rows = rows.with_columns(requests=pl.when(is_request).then(1))
    return rows


def _refuse(source: Source, rows: pl.DataFrame, role: str, wrong: pl.Expr, why: str) -> None:
    for row in rows.select(pl.col(ROW).filter(wrong).head(1)).to_series():
        raise SpecmeterError(f"{source.cell(role, row)} {why}. Correct it.")


def _beside(rows: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
    counted_once = [name for name in (*_AMOUNTS, "requests", "tokens") if name not in columns]
    return _shaped(rows.with_columns(**columns).drop(counted_once, strict=False))


def _shaped(rows: pl.DataFrame) -> pl.DataFrame:
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in rows]
    return rows.with_columns(absent).select(SCHEMA.names()).cast(SCHEMA)
