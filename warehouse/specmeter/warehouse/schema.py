"""The public relations: one SELECT each in `sql/public`, described in `subjects`."""

import functools
from typing import NamedTuple

import duckdb

from specmeter.warehouse import subjects
from specmeter.warehouse.engine import literal, model
from specmeter.warehouse.prices.columns import PRICE_COLUMNS

OLD_CLIENTS = "storage_version 'v1.0.0'"


class Relation(NamedTuple):
    name: str
    select: str
    comment: str
    column_comments: dict[str, str]
    # The constraint that an export gives it.
    key: str | None
    is_table: bool


@functools.cache
def relations() -> list[Relation]:
    """In an order in which each can be made from those before it."""
    return [
        Relation(
            name,
            model(f"public/{name}").replace("$measures", model("public/measures")),
            relation["comment"],
            subjects.COLUMNS | (PRICE_COLUMNS if name == "prices" else relation.get("columns", {})),
            relation.get("key"),
            relation.get("is_table", False),
        )
        for name, relation in subjects.RELATIONS.items()
    ]


def relation(name: str) -> Relation:
    return next(each for each in relations() if each.name == name)


def comment(connection: duckdb.DuckDBPyConnection, relation: Relation, kind: str) -> None:
    """Describe the table or view `relation`, and each of its columns, in the current database."""
    statements = [f"comment on {kind} {relation.name} is {literal(relation.comment)}"]
    # Unlike the relation itself, the catalog gives a view's columns without planning it again.
    found = connection.execute(f"""
        select column_name from duckdb_columns()
        where database_name = current_database() and table_name = {literal(relation.name)}
    """)
    for (column,) in found.fetchall():
        text = literal(relation.column_comments[column])
        statements.append(f'comment on column {relation.name}."{column}" is {text}')
    connection.execute(";".join(statements))
