"""Parts that several pages show."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specmeter.dashboard import data, place, show, words
from specmeter.dashboard.data import Result
from specmeter.dashboard.show import Opener
from specmeter.warehouse import work
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.rows import Rows
from specmeter.warehouse.views import conversations, flat_plans

_MEASURES = ("calls", "cache_hit_ratio", "cost_usd", "plan_list_usd")
_CONVERSATIONS = 500
_SEARCHED_CALLS = 100_000


def avoidable(where: DeltaGenerator, ranked: Result, measure: str, **options: Any) -> None:
    """The sum of the findings of `findings.ranked`."""
    column = "total_usd" if measure == "cost_usd" else "total_list_usd"
    show.metric(where, ranked.row or {column: Decimal()}, column, label="Avoidable", **options)


def findings(title: str, ranked: Result, most: int) -> None:
    """The first `most` findings side by side: the saving, what was seen and what to do."""
    caption = "What each change would have saved."
    if not (card := show.panel(title, ranked, caption, "No waste was found.")):
        return
    grid = card.grid(3, gap="medium")
    for row in ranked.rows.records()[:most]:
        key = f"finding_{row['rank']}"
        with grid.container(gap="xxsmall"):
            about = "about " if row["is_estimate"] else ""
            saving = f"{about}{words.money(row['saving_usd'])} · " if row["saving_usd"] else ""
            if not saving and row["plan_list_usd"]:
                saving = f"{about}{words.money(row['plan_list_usd'])} at list price · "
            show.text("strong", key, [saving + words.spell("cause", row["cause"])])
            names = filter(None, [row["spec_id"], row["agent"], row["subject"]])
            show.text("quiet", key, [" · ".join(names)])
            st.text(f"{row['evidence']} {words.quoted(row['action'])}")
            if row["call_ids"]:
                st.button(
                    "See a call",
                    key=key,
                    type="tertiary",
                    icon=":material/arrow_forward:",
                    icon_position="right",
                    on_click=place.open_call,
                    args=[row],
                )


def dearest_conversations(filters: Filters, columns: list[str], condition: str = "true") -> None:
    since = None
    if condition == "true":
        since = data.query(conversations.latest_start(filters, _SEARCHED_CALLS)).value
    found = data.query(conversations.dearest(filters, condition, since, _CONVERSATIONS))
    caption = "Click a row to open it."
    if len(found.rows.rows) == _CONVERSATIONS:
        caption = f"The dearest {_CONVERSATIONS}. {caption}"
    if since:
        caption += f" These are since {words.spell('started_at', since, filters.zone)}; "
        caption += "narrow the filters for earlier ones."
    show.table(
        "Conversations",
        found,
        ["conversation_id", "started_at", *columns, *_MEASURES],
        opens=place.open_conversation,
        caption=caption,
        most=14,
        empty="This usage is known only from totals, not call by call.",
    )


def section(
    name: str,
    filters: Filters,
    empty: str,
    *,
    opens: Opener | None = None,
    caption: str | None = None,
    hidden: Collection[str] = (),
) -> None:
    """One of the tables of `specmeter tools` and `specmeter layers`."""
    title, source, _ = work.SECTIONS[name]
    measure = show.measure(filters)
    select = flat_plans.valued(work.query(name, filters), measure, source)
    if name == "spikes":
        # A day stands out for a SPEC or for an agent, and the other is not missing.
        both = ", ".join(f"coalesce({key}, '(all)') as {key}" for key in ("spec_id", "agent"))
        select, source = f"select * replace ({both}) from ({select})", "spikes"
    result = data.query(select)
    if measure != "cost_usd":
        result = _at_list_price(result)
        if any(column.endswith("_usd") for column in result.rows.columns):
            caption = f"{caption or ''} Amounts are at list price; flat plans cover them."
    columns = [column for column in result.rows.columns if column not in hidden]
    show.table(title, result, columns, relation=source, opens=opens, caption=caption, empty=empty)


def _at_list_price(result: Result) -> Result:
    """Values named as such, and without the charges that have no value to show, which are all 0."""
    rows = result.rows.records()
    kept = [c for c in result.rows.columns if not c.endswith("_usd") or any(r[c] for r in rows)]
    names = [re.sub("^cost_", "list_", column) for column in kept]
    return Result(Rows(names, [[row[column] for column in kept] for row in rows]), result.sql)
