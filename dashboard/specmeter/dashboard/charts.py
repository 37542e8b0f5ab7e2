"""Charts, as Vega-Lite specifications. A click on a mark opens the row that it draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specmeter.dashboard import place, show, theme, words
from specmeter.dashboard.data import Result
from specmeter.dashboard.place import Row
from specmeter.dashboard.show import Opener

Spec = dict[str, Any]

DOLLARS = {"format": "$,~f", "tickCount": 5, "title": None}
LEGEND = {"orient": "bottom", "title": None, "labelLimit": 170, "symbolType": "circle", "offset": 6}
_TIME_UNITS = {"hour": "yearmonthdatehours", "day": "yearmonthdate", "week": "yearmonthdate"}
_LABEL = {"type": "text", "color": "currentColor", "fontSize": 12}


def bars(
    title: str,
    result: Result,
    name: str,
    value: str,
    *,
    opens: Opener | None = None,
    caption: str | None = None,
    empty: str = "Nothing to show.",
    limit: float | None = None,
) -> None:
    """A bar a row, with its value written beside it. A line marks `limit`."""
    if not (card := show.panel(title, result, caption, empty)):
        return
    rows = result.rows.records()
    marks: list[Spec] = [
        mark(row, index, [name, value], name=words.spell(name, row[name]))
        | {"value": float(row[value] or 0), "colour": _colour(row, name, value, limit)}
        for index, row in enumerate(rows)
    ]
    if rows[-1].get("is_folded") and marks[-1]["value"] > marks[0]["value"]:
        # The sum of a long tail would dwarf the bars that matter, so it is only written.
        marks[-1]["value"] = 0
    values = [0, limit or 0, *(each["value"] for each in marks)]
    # The room on the right is for the labels.
    scale = {"domain": [min(values), max(values) + (max(values) - min(values) or 1) * 0.22]}
    x = {"field": "value", "type": "quantitative", "axis": None, "scale": scale}
    y = lanes("name")
    colour = {"field": "colour", "scale": None}
    encoding = {"x": x, "y": y, "color": colour, "tooltip": tooltip([name, value])}
    written = _LABEL | {"align": "left", "dx": 5}
    layers: list[Spec] = [
        clickable("bar", opens, encoding, cornerRadiusEnd=3, height={"band": 0.8}),
        {
            "transform": [{"calculate": "max(datum.value, 0)", "as": "value"}],
            "mark": written,
            "encoding": {"x": x, "y": y, "text": {"field": value}},
        },
    ]
    if limit:
        rule = {"type": "rule", "color": theme.GREY, "strokeDash": [4, 3]}
        layers.append({"mark": rule, "encoding": {"x": {"datum": limit}}})
    draw(card, title, marks, {"layer": layers, "height": {"step": 30}}, rows, opens)


def over_time(title: str, result: Result, *, opens: Opener, height: int = 275) -> None:
    """The rows of `spend.over_time`, stacked."""
    caption = f"Click a bar to see that {'week' if 'week' in result.rows.columns else 'day'}."
    if not (card := show.panel(title, result, caption, "None of this usage has a cost.")):
        return
    rows, (period, series, _, measure) = result.rows.records(), result.rows.columns
    fields = [period, series, measure]
    marks = [
        mark(row, index, fields, at=pd.Timestamp(row[period]), value=float(row[measure]))
        | {"place": row["place"]}
        for index, row in enumerate(rows)
    ]
    places = dict(sorted({each["place"]: each[series] for each in marks}.items()))
    axis: Spec = {"format": "%b %-d, %H:%M" if period == "hour" else "%b %-d", "tickCount": 7}
    if period == "day":
        # Each label stands under the middle of its day's bar.
        first, last = marks[0]["at"], marks[-1]["at"]
        noons = pd.date_range(first, last, freq=f"{(last - first).days // 8 + 1}D")
        axis["values"] = [f"{day:%Y-%m-%d}T12:00" for day in noons]
    encoding = {
        "x": {
            "field": "at",
            "type": "temporal",
            "timeUnit": {"unit": _TIME_UNITS[period]} if period != "week" else "yearweek",
            "axis": axis | {"title": None, "grid": False, "labelAngle": 0},
        },
        "y": {"field": "value", "type": "quantitative", "axis": DOLLARS},
        "color": colours(
            series, dict(zip(places.values(), [*theme.SERIES, theme.GREY], strict=False))
        ),
        "order": {"field": "place"},
        "tooltip": tooltip(fields),
    }
    layer = clickable("bar", opens, encoding, width={"band": 0.85})
    draw(card, title, marks, {"layer": [layer], "height": height}, rows, opens)


def waterfall(title: str, result: Result, *, caption: str, opens: Opener) -> None:
    """Rows of `line` and `usd`, each a bar from `from_usd` to `to_usd`."""
    if not (card := show.panel(title, result, caption, "Nothing to show.")):
        return
    rows = result.rows.records()
    marks = [
        mark(row, index, ["line", "usd"], start=float(row["from_usd"]), end=float(row["to_usd"]))
        | {"top": float(max(row["from_usd"], row["to_usd"]))}
        | {"kind": "Total" if row["is_total"] else "Adds" if row["usd"] >= 0 else "Takes off"}
        for index, row in enumerate(rows)
    ]
    wrapped = {"title": None, "labelAngle": 0, "labelExpr": "split(datum.label, ' ')"}
    x = {"field": "line", "type": "nominal", "sort": None, "axis": wrapped}
    kinds = {"Total": theme.ACCENT, "Adds": theme.ALERT, "Takes off": theme.SERIES[2]}
    encoding = {
        "x": x,
        "y": {"field": "start", "type": "quantitative", "axis": DOLLARS | {"grid": False}},
        "y2": {"field": "end"},
        "color": colours("kind", kinds),
        # An outline keeps the smallest step visible.
        "stroke": colours("kind", kinds),
        "tooltip": tooltip(["line", "usd"]),
    }
    top = {"field": "top", "type": "quantitative"}
    layers = [
        clickable("bar", opens, encoding, width={"band": 0.7}),
        {"mark": _LABEL | {"dy": -9}, "encoding": {"x": x, "y": top, "text": {"field": "usd"}}},
    ]
    draw(card, title, marks, {"layer": layers, "height": 340}, rows, opens)


def mark(row: Row, index: int, columns: Sequence[str], **fields: Any) -> Spec:
    """The data of one mark: its row's place, `columns` in words, and the `fields` to draw."""
    spelled = {column: words.spell(column, row[column], place.zone()) for column in columns}
    return {"row": index, **spelled, **fields}


def tooltip(columns: Sequence[str]) -> list[Spec]:
    return [{"field": c, "type": "nominal", "title": words.label(c)} for c in columns]


def lanes(field: str) -> Spec:
    axis = {"title": None, "labelLimit": 190, "labelOverlap": False, "labelColor": "currentColor"}
    return {"field": field, "type": "nominal", "sort": None, "axis": axis}


def colours(field: str, by_value: Mapping[str, str]) -> Spec:
    scale = {"domain": list(by_value), "range": list(by_value.values())}
    return {"field": field, "type": "nominal", "scale": scale, "legend": LEGEND}


def clickable(kind: str, opens: Opener | None, encoding: Spec, **style: Any) -> Spec:
    params = [{"name": "click", "select": {"type": "point", "fields": ["row"]}}] if opens else []
    style |= {"type": kind, "cursor": "pointer" if opens else "default"}
    return {"mark": style, "encoding": encoding, "params": params}


def draw(
    card: DeltaGenerator,
    title: str,
    marks: Sequence[Spec],
    spec: Spec,
    rows: Sequence[Row],
    opens: Opener | None,
) -> None:
    key = show.click_key(title)

    def clicked() -> None:
        for point in st.session_state[key].selection["click"]:
            show.follow(opens, rows[point["row"]])

    card.vega_lite_chart(
        pd.DataFrame(marks),
        spec | {"background": "transparent", "padding": {"top": 5, "bottom": 2}},
        width="stretch",
        key=key,
        on_select=clicked if opens else "ignore",
    )


def _colour(row: Row, name: str, value: str, limit: float | None) -> str:
    if name == "token_kind":
        return theme.TOKEN_KINDS[row[name]]
    if row.get("is_folded") or row[name] is None:
        return theme.GREY
    return theme.ALERT if limit and row[value] > limit else theme.ACCENT
