"""The two charts of one conversation."""

from collections.abc import Sequence

from specmeter.dashboard import charts, place, show, theme, words
from specmeter.dashboard.data import Result

# Plain spaces would collapse, and any that begin a label would be trimmed.
_INDENT = "\N{ZERO WIDTH SPACE}\N{EM SPACE}"
_TURN = ("turn", "agent", "model", "cost_usd")


def timeline(title: str, steps: Result, tree: Sequence[tuple[str | None, int]]) -> None:
    """A lane for each agent's model calls and, beneath it, for each of its tools and subagents."""
    caption = "Each agent's model calls, with its tools and subagents beneath it."
    if not (card := show.panel(title, steps, caption, "")):
        return
    rows = steps.rows.records()
    labels: dict[tuple[str | None, str | None], str] = {}
    for agent, depth in tree:
        labels[agent, None] = _INDENT * depth + words.spell("agent", agent)
        for row in rows:
            if row["agent"] == agent and row["tool"]:
                labels[agent, row["tool"]] = f"{_INDENT * (depth + 1)}{row['tool']}"
    # A lane is its number, which keeps like names apart, a letter for its kind, and its label.
    lanes = {
        key: f"{number:04}{'t' if key[1] else 'a'}{label}"
        for number, (key, label) in enumerate(labels.items())
    }
    fields = ["agent", "started_at", "duration_ms"]
    marks = [
        charts.mark(row, index, [*fields, "step"], lane=lanes[row["agent"], row["tool"]])
        | {"subject": row["tool"] or row["model"]}
        | {end: words.local(row[f"{end}_at"], place.zone()) for end in ("started", "ended")}
        for index, row in enumerate(rows)
    ]
    y = charts.lanes("lane")
    y["scale"] = {"domain": list(lanes.values())}
    y["axis"] |= {"labelExpr": "slice(datum.label, 5)", "labelAlign": "left", "labelPadding": 190}
    y["axis"] |= {"labelLimit": 180, "minExtent": 190, "grid": True, "gridOpacity": 0.5}
    y["axis"]["labelFontWeight"] = {"expr": "datum.value[4] == 'a' ? 700 : 400"}
    clock = {"title": None, "format": "%H:%M:%S", "tickCount": 8, "grid": False}
    kinds = {"Model call": theme.ACCENT, "Tool call": theme.GREY, "Failed": theme.ALERT}
    colour = charts.colours("step", kinds)
    encoding = {
        "x": {"field": "started", "type": "temporal", "axis": clock},
        "x2": {"field": "ended"},
        "y": y,
        "color": colour,
        # An outline keeps the briefest call visible.
        "stroke": colour,
        "tooltip": charts.tooltip(["subject", *fields]),
    }
    layer = charts.clickable("bar", place.open_call, encoding, height=12, strokeWidth=1.5)
    charts.draw(
        card, title, marks, {"layer": [layer], "height": {"step": 21}}, rows, place.open_call
    )


def tokens(title: str, turns: Result) -> None:
    """A stack of tokens for each turn, and a marker over each cache miss."""
    caption = "A triangle marks a cache miss. Click a bar to open the call."
    if not (card := show.panel(title, turns, caption, "")):
        return
    rows = turns.rows.records()
    marks = [
        charts.mark(row, index, _TURN, number=row["turn"], total=row["tokens"], order=order)
        | {"token_kind": words.spell("token_kind", kind), "tokens": row[f"{kind}_tokens"] or 0}
        | {"miss": words.miss(row) if row["cause"] and not order else ""}
        for index, row in enumerate(rows)
        for order, kind in enumerate(theme.TOKEN_KINDS)
    ]
    axis = {"title": None, "labelAngle": 0, "labelOverlap": "greedy", "labelSeparation": 12}
    x = {"field": "number", "type": "ordinal", "axis": axis}
    kinds = {words.spell("token_kind", kind): hue for kind, hue in theme.TOKEN_KINDS.items()}
    count = {"field": "tokens", "type": "quantitative"}
    stacks = {
        "x": x,
        "y": count
        | {"axis": {"labelExpr": "format(datum.value, '~s')", "title": None, "tickCount": 5}},
        "color": charts.colours("token_kind", kinds),
        "order": {"field": "order"},
        "tooltip": [
            *charts.tooltip([*_TURN, "token_kind"]),
            count | {"title": "Tokens", "format": ","},
        ],
    }
    triangle = {"shape": "triangle-down", "filled": True, "size": 90, "opacity": 1, "yOffset": -9}
    markers = {
        "transform": [{"filter": "datum.miss != ''"}],
        "mark": {"type": "point", "color": theme.ALERT, **triangle},
        "encoding": {
            "x": x,
            "y": {"field": "total", "type": "quantitative"},
            "tooltip": charts.tooltip(["turn", "miss"]),
        },
    }
    layers = [charts.clickable("bar", place.open_call, stacks), markers]
    charts.draw(card, title, marks, {"layer": layers, "height": 300}, rows, place.open_call)
