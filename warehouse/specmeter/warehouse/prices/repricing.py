"""What metered calls would have cost with another model or tier."""

import duckdb
import pyarrow as pa

from specmeter.warehouse import settings
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.book import PriceBook

_KEY = ("sent_provider", "sent_model", "new_model")
_SELLERS = pa.schema(dict.fromkeys((*_KEY, "new_sent_provider", "new_provider"), pa.string()))


def reprice(snapshot: duckdb.DuckDBPyConnection, home: Home, calls: str) -> None:
    """Make the temporary table `repriced`: the same tokens, at the rates of their own day.

    `calls` selects rows of `stored_calls()` and two more columns, `new_model` and `new_tier`,
    where NULL keeps what the call had. `repriced` has those columns, and `new_list_usd`,
    `new_cost_usd`, `new_cost_basis` and `new_cost_note`.
    """
    snapshot.execute(f"""
        create or replace temp table changed as
        select
            * replace (
                coalesce(new_model, sent_model) as new_model, cast(new_tier as varchar) as new_tier
            ),
            row_number() over () as place
        from ({calls})
    """)
    moves = snapshot.execute(f"select distinct {', '.join(_KEY)} from changed").fetchall()
    book = PriceBook(home, settings.load(home).price)
    sellers = [_seller(book, *move) for move in moves]
    tables = book.tables((each["new_sent_provider"], each["new_model"]) for each in sellers)
    for name, rows in {**tables, "sellers": pa.Table.from_pylist(sellers, _SELLERS)}.items():
        snapshot.register(f"new_{name}", rows)
    priced = over(
        model("priced"),
        billable=f"({model('queries/changed')})",
        models="new_models",
        prices="new_prices",
    )
    snapshot.execute(f"""
        create or replace temp table repriced as
        select
            changed.* exclude (place),
            priced.list_usd as new_list_usd,
            priced.cost_usd as new_cost_usd,
            priced.cost_basis as new_cost_basis,
            priced.cost_note as new_cost_note
        from changed inner join ({priced}) as priced on changed.place = priced.seq;
        drop table changed
    """)


def _seller(book: PriceBook, sent_provider: str, sent_model: str, new_model: str) -> dict[str, str]:
    """The call stays with its seller if that has the model, and else goes to the model's maker."""
    is_sold = book.tables([(sent_provider, new_model)])["prices"].num_rows > 0
    seller = sent_provider if is_sold or new_model == sent_model else ""
    return {
        "sent_provider": sent_provider,
        "new_model": new_model,
        "sent_model": sent_model,
        "new_sent_provider": seller,
        "new_provider": book.tables([(seller, new_model)])["models"]["provider"][0].as_py(),
    }
