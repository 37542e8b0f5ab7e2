"""One conversation: who did what when, its tokens turn by turn, and the call that is open."""

import functools

import streamlit as st

from specmeter.dashboard import data, parts, place, show, turn_charts, words
from specmeter.dashboard.data import Result
from specmeter.dashboard.place import Row
from specmeter.warehouse.rows import Rows
from specmeter.warehouse.views import conversations, flat_plans

TOKENS = ["uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"]
FACTS = [
    *("started_at", "duration_ms", "spec_id", "phase", "agent", "provider", "model"),
    *("effort", "tier", "user_name", "error_type", "cost_basis", "cost_note", "list_usd", "plan"),
]
DRAWN_TURNS = 200
TURN = ["turn", "started_at", "agent", "model"]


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
show.heading(f"Conversation {wanted or ''}", "All conversations", "conversation")
if not (wanted and (found := data.query(conversations.find(wanted)).rows.rows)):
    st.info("No model call with usage is known under this id.")
    st.stop()

conversation = conversations.Conversation(*found[0])
turns = data.query(conversations.turns(conversation))
total = data.query(conversations.totals(conversation)).row
measure = flat_plans.measure(total)
lost = "excess_cost_usd" if measure == "cost_usd" else "plan_excess_usd"
figures = [measure, "calls", "cache_hit_ratio", lost, "duration_ms"]
show.metrics(total, figures + ["unpriced_calls"] * bool(total["unpriced_calls"]), "cache_misses")

if place.filters().narrows:
    st.caption("A conversation is shown whole, whatever the filters.")

first, count = 0, len(turns.rows.rows)
if count > DRAWN_TURNS:
    first = st.selectbox(
        "Turns in the charts",
        range(0, count, DRAWN_TURNS),
        format_func=lambda start: f"{start + 1:,} to {min(start + DRAWN_TURNS, count):,}",
        key=f"turns_{conversation.id}",
        width=220,
    )
drawn = data.query(f"{turns.sql} limit {DRAWN_TURNS} offset {first}")
turn_charts.tokens("Tokens turn by turn", drawn)

misses = [turn | {"why": words.why_missed(turn)} for turn in turns.rows.records() if turn["cause"]]
columns = ["turn", "agent", "why", "lost_tokens", lost, "call_id"]
show.table(
    "Cache misses",
    Result(Rows(columns, [[miss[column] for column in columns] for miss in misses]), turns.sql),
    columns[:-1],
    relation="cache_misses",
    opens=place.open_call,
    empty="No call lost what was cached.",
    most=6,
)

times = [turn["started_at"] for turn in turns.rows.records()[first : first + DRAWN_TURNS + 1]]
since, until = times[0] if first else None, times[-1] if len(times) > DRAWN_TURNS else None
steps = data.query(conversations.steps(conversation, since, until))
delegators = data.query(conversations.delegators(conversation)).rows.rows
agents = [step["agent"] for step in steps.rows.records()]
turn_charts.timeline(
    "Agents and tools", steps, conversations.tree(agents, {row[0]: row[1] for row in delegators})
)

show.table(
    "Calls",
    turns,
    [*TURN, *TOKENS, "cost_usd" if measure == "cost_usd" else "plan_list_usd"],
    relation="calls",
    opens=place.open_call,
    caption="Click a row to open the call.",
)

for turn in turns.rows.records():
    if turn["call_id"] == call_id:
        back = functools.partial(place.go, "conversation", id=conversation.id)
        call = data.query(conversations.call(conversation, turn["call_id"])).row
        st.dialog("One call", width="large", on_dismiss=back)(show_call)(turn, call)
