"""What the prompt cache saved, what it lost and why, and what another habit would change."""

import streamlit as st

from specmeter.dashboard import charts, data, place, show, words
from specmeter.warehouse import cache
from specmeter.warehouse.dimensions import COLUMNS
from specmeter.warehouse.views import spend

ECONOMICS = ["input_tokens", "cache_hit_ratio", "sends_per_write", "break_even_sends", "saved_usd"]
FIGURES = ["cache_hit_ratio", "saved_usd", "sends_per_write", "break_even_sends", "input_tokens"]
REPLAYED = ["occurrences", "saving_usd", "plan_list_usd"]
BESIDE = ["plan_list_usd", "unpriced_tokens"]
MISSES = ["started_at", "spec_id", "agent", "cause", "detail", "lost_tokens", "excess_cost_usd"]

filters, _ = show.usage_or_stop()
total = data.query(cache.economics([], filters)).row
is_flat = total.get("plan_list_usd") and not total["saved_usd"]
for box, column in zip(st.columns(len(FIGURES)), FIGURES, strict=True):
    if is_flat and column == "saved_usd":
        show.metric(box, total, "plan_list_usd", label="Saved at list price")
    else:
        show.metric(box, total, column, relation="cache_economics")

if scenario := st.query_params.get("scenario"):
    show.heading(words.spell("scenario", scenario), "Every scenario", "cache")
    every = cache.what_ifs(["spec", "agent"], filters)
    show.table(
        "By SPEC and agent",
        data.query(f"from ({every}) where {spend.equals('scenario', scenario)}"),
        ["spec_id", "agent", *REPLAYED],
        relation="what_ifs",
        opens=place.open_spec,
        caption="Click a row to open the SPEC.",
        empty="This habit would have changed nothing within these filters.",
        most=14,
    )
    st.stop()

lost, saved = st.tabs(["Misses", "Savings"], key="tab", bind="query-params")

if lost.open:
    with lost:
        left, right = st.columns(2)
        with left:
            charts.bars(
                "Misses by cause",
                data.query(f"from ({cache.causes(filters)}) where lost_tokens > 0"),
                "cause",
                "plan_list_usd" if is_flat else "excess_cost_usd",
                opens=lambda row: place.go("cache", cause=row["cause"]),
                caption="Beyond the read rate. Click a bar to list its calls.",
                empty="No call lost what was cached.",
            )
        with right:
            show.table(
                "What if",
                data.query(cache.what_ifs([], filters)),
                ["scenario", *REPLAYED],
                relation="what_ifs",
                opens=lambda row: place.go("cache", scenario=row["scenario"]),
                caption="The real calls, replayed with one habit changed. The savings overlap.",
                empty="No other habit would have changed the cost.",
            )

        cause, misses = st.query_params.get("cause"), cache.misses(filters, 200)
        if cause:
            show.heading(words.spell("cause", cause), "Every cause", "cache")
        show.table(
            "Dearest misses",
            data.query(spend.only(misses, "cache_misses", "cause", cause) if cause else misses),
            [*MISSES, "plan_list_usd"],
            relation="cache_misses",
            opens=place.open_call,
            caption="Click a row to open the call.",
            empty="No call lost what was cached.",
            most=6,
        )

if saved.open:
    with saved:
        by = st.segmented_control(
            "By",
            cache.DIMENSIONS,
            default="agent",
            required=True,
            format_func=lambda name: words.label(COLUMNS[name]),
            key="by",
            bind="query-params",
        )
        show.table(
            "Reuse against break-even",
            data.query(cache.economics([by], filters)),
            [COLUMNS[by], *ECONOMICS, *BESIDE],
            relation="cache_economics",
            opens=place.open_spec if by == "spec" else place.narrow,
            caption="Caching pays where sends per write exceed the break-even.",
            empty="None of this usage tells cached input apart.",
        )
