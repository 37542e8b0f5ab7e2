"""What tools and MCP servers add to the context, and what that costs."""

import streamlit as st

from specmeter.dashboard import charts, data, parts, place, show, words
from specmeter.instrumentation.estimates import OVERHEAD_LIMIT
from specmeter.warehouse import work
from specmeter.warehouse.views import tools

NO_MCP = "No MCP server was called."

filters, _ = show.usage_or_stop()
if names := place.opened(mcp_server="server", tool="tool"):
    show.heading("/".join(filter(None, names.values())), "All tools", "tools")
    show.table(
        "Largest results",
        data.query(tools.largest_results(filters, names, 500)),
        relation="tool_calls",
        opens=place.open_conversation,
        caption="Click a row to open its conversation.",
        empty="It has no calls within these filters.",
        most=14,
    )
    st.stop()

measure = "carried_usd" if show.measure(filters) == "cost_usd" else "plan_carried_usd"
hidden = ("result_tokens", "carried_tokens", "saved_tokens", "saved_usd", "plan_saved_usd")
results, servers, context = st.tabs(
    ["Tool results", "MCP servers", "Always loaded"], key="tab", bind="query-params"
)

if results.open:
    every = work.query("tools", filters)
    left, right = results.columns(2)
    with left:
        charts.bars(
            words.label(measure),
            data.query(tools.carrying_costs(every, measure)),
            "name",
            measure,
            opens=place.open_tool,
            caption="An estimate of sending each result again on every later turn.",
            empty="No tool reports the size of its results.",
        )
    with right:
        charts.bars(
            "Overhead ratio",
            data.query(tools.overhead_ratios(every)),
            "name",
            "overhead_ratio",
            opens=place.open_tool,
            limit=OVERHEAD_LIMIT,
            caption=f"Overhead tokens for each token of data. The limit is {OVERHEAD_LIMIT}.",
            empty="No tool reports its overhead. `specmeter mcp proxy` measures it.",
        )
    with results:
        parts.section("tools", filters, "No tool was called.", opens=place.open_tool, hidden=hidden)
        parts.section(
            "savings",
            filters,
            "Nothing yet. See `specmeter mcp proxy` and `specmeter diet`.",
            opens=place.open_spec,
            caption="Estimates for each SPEC. Click a row to open it.",
        )

if servers.open:
    with servers:
        parts.section("servers", filters, NO_MCP, opens=place.open_server, hidden=hidden)
        parts.section(
            "mcp",
            filters,
            NO_MCP,
            opens=place.open_server,
            caption="By method and protocol version.",
        )

if context.open:
    with context:
        parts.section(
            "prompts", filters, "No call reports their size.", opens=place.narrow_to_specs
        )
        parts.section(
            "loaded",
            filters,
            "No conversation names the servers that it loaded.",
            opens=place.open_server,
        )
