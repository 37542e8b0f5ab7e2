"""Transpiles a model from DuckDB to Spark, and mends where the two mean different things."""

from collections.abc import Mapping, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify


def transpile(
    select: str, relations: Mapping[str, Sequence[str]], parameters: Mapping[str, object]
) -> str:
    """`select` for Spark. `relations` gives the columns of all that it may read."""
    query = exp.replace_placeholders(sqlglot.parse_one(select, read="duckdb"), **parameters)
    named = {table.name for table in query.find_all(exp.Table)} & relations.keys()
    schema: dict[str, object] = {name: dict.fromkeys(relations[name], "unknown") for name in named}
    # This spells out stars, and the aliases that DuckDB lets a later column use.
    query = qualify(query, schema=schema, dialect="duckdb", validate_qualify_columns=False)
    for node in reversed(list(query.walk())):
        _mend(node)
    return query.sql("spark", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _mend(node: exp.Expr) -> None:
    match node:
        case exp.ArgMin() | exp.ArgMax():
            # DuckDB skips rows without a value; Spark only those without a rank.
            has_value = node.this.copy().is_(exp.null()).not_()
            node.set("expression", exp.case().when(has_value, node.expression))
        case exp.Not(this=exp.In(args={"query": exp.Subquery() as rows}) as member):
            # Spark would send the whole subquery through the driver. No model has NULLs in it.
            others = rows.this.subquery(exp.TableAlias(this="others", columns=["other"]))
            found = exp.select("1").from_(others).where(exp.column("other").eq(member.this))
            node.set("this", exp.Exists(this=found))
        case exp.Union(args={"by_name": True}):
            _align(node)
        case exp.Anonymous(this="epoch_us"):
            node.set("this", "unix_micros")
        case exp.ConcatWs():
            node.set("expressions", [exp.cast(part, "text") for part in node.expressions])
        case exp.CTE():
            node.set("materialized", None)


def _align(union: exp.Union) -> None:
    """Give both sides the same columns in the same order."""
    names = dict.fromkeys([*union.left.named_selects, *union.right.named_selects])
    for side in (union.left, union.right):
        own = {column.alias_or_name: column for column in side.selects}
        side.set("expressions", [own.get(name) or exp.null().as_(name) for name in names])
    union.set("by_name", None)
