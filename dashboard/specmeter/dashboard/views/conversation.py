"""One conversation: who did what when, its tokens turn by turn, and the call that is open."""

import streamlit as st

from specmeter.dashboard import data, parts, place, show, turn_charts, words
from specmeter.dashboard.data import Result
from specmeter.dashboard.place import Row
from specmeter.warehouse.rows import Rows
from specmeter.warehouse.views import conversations

TOKENS = ["uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"]
FACTS = [
    *("started_at", "duration_ms", "spec_id", "phase", "agent", "provider", "model"),
    *("effort", "tier", "user_name", "error_type", "cost_basis", "cost_note", "list_usd", "plan"),
]
TURN = ["turn", "started_at", "agent", "model"]


@st.dialog("One call", width="large", on_dismiss=lambda: place.go("conversation", id=wanted))
def show_call(turn: Row, call: Row) -> None:
    show.text("strong", "call", [f"Turn {turn['turn']}: {call['call_id']}"])
    show.metrics(call, ["cost_usd", *TOKENS], "calls")
    if turn["cause"]:
        st.card("Cache miss", icon=":material/warning:").text(words.miss(turn))
    grid = st.grid(4, min_column_width=150)
    for column in FACTS:
        if call[column] is not None:
            with grid.container(gap=None):
                show.text("quiet", column, [words.label(column)])
                st.text(words.spell(column, call[column], place.zone()))


call_id, wanted = st.query_params.get("call"), st.query_params.get("id", "")
if not (call_id or wanted):
    parts.dearest_conversations(show.usage_or_stop()[0], ["spec_id", "agent"])
    st.stop()

wanted = data.query(conversations.of_call(call_id)).value if call_id else wanted
with st.container(horizontal=True, vertical_alignment="center"):
    show.text("heading", "conversation", [f"Conversation {wanted or ''}"])
    st.button(
        "All conversations", icon=":material/arrow_back:", on_click=place.go, args=["conversation"]
    )
if not (wanted and (found := data.query(conversations.find(wanted)).rows.rows)):
    st.info("No model call with usage is known under this id.")
    st.stop()

conversation = conversations.Conversation(*found[0])
turns = data.query(conversations.turns(conversation))
total = data.query(conversations.totals(conversation)).row
figures = ["cost_usd", "calls", "cache_hit_ratio", "excess_cost_usd", "duration_ms"]
show.metrics(total, figures + ["unpriced_calls"] * bool(total["unpriced_calls"]), "cache_misses")

if place.filters().narrows:
    st.caption("A conversation is shown whole, whatever the filters.")

turn_charts.tokens("Tokens turn by turn", turns)

misses = [turn | {"why": words.why_missed(turn)} for turn in turns.rows.records() if turn["cause"]]
columns = ["turn", "agent", "why", "lost_tokens", "excess_cost_usd", "call_id"]
show.table(
    "Cache misses",
    Result(Rows(columns, [[miss[column] for column in columns] for miss in misses]), turns.sql),
    columns[:-1],
    relation="cache_misses",
    opens=place.open_call,
    empty="No call lost what was cached.",
    most=6,
)

steps = data.query(conversations.steps(conversation))
delegators = data.query(conversations.delegators(conversation)).rows.rows
agents = [step["agent"] for step in steps.rows.records()]
turn_charts.timeline(
    "Agents and tools", steps, conversations.tree(agents, {row[0]: row[1] for row in delegators})
)

show.table(
    "Calls",
    turns,
    [*TURN, *TOKENS, "cost_usd"],
    relation="calls",
    opens=place.open_call,
    caption="Click a row to open the call.",
)

for turn in turns.rows.records():
    if turn["call_id"] == call_id:
        show_call(turn, data.query(conversations.call(conversation, turn["call_id"])).row)
