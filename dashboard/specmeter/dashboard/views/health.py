"""What arrives from whom, and what keeps the totals from being whole."""

import streamlit as st

from specmeter.dashboard import data, show, words
from specmeter.warehouse import health, reader, reports
from specmeter.warehouse.engine import model
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.table import Table
from specmeter.warehouse.rows import Rows
from specmeter.warehouse.views import pipeline

SHOWN = 12
FIGURES = ["senders", "records", "lag_seconds", "rejected_requests", "set_aside", "prices_of"]
SIZES = {"records": "Count", "list_usd": "List value"}


def problems(home: Home, _minute: object) -> Rows:
    with reader.connect(home) as snapshot:
        return health.problems(home, snapshot)


home = Home.default()
arrived = data.query(pipeline.ARRIVED).row
figures = arrived | {
    "set_aside": data.query(reports.SET_ASIDE).value,
    "prices_of": Table(home).edition.date,
}


# Lag and refusals matter most when nothing is loaded, which is when the page is not redrawn.
@st.fragment(run_every=data.POLL_SECONDS)
def show_intake() -> None:
    refusals = health.refusals(home)
    live = {
        "lag_seconds": health.lag_seconds(home),
        "rejected_requests": sum(row["rejected_requests"] for row in refusals.records()),
    }
    show.metrics(figures | live, FIGURES)
    if refusals.rows:
        caption = "The server's log names the sender and the cause."
        show.table("Rejected requests", data.Result(refusals), caption=caption)


show_intake()
if not arrived.get("records"):
    show.how_to_connect()
    st.stop()

show.table("Senders", data.query(health.SENDERS), relation="senders")

found = data.Result(data.computed(problems, data.now()), model("queries/health"))
if card := show.panel("To mend", found, None, "All usage is priced exactly and has a SPEC."):
    for number, row in enumerate(found.rows.records()[:SHOWN]):
        topic, what, size = card.columns([1, 6, 1.4])
        with topic:
            show.text("strong", f"topic_{number}", [words.spell("topic", row["topic"])])
        with what.container(gap=None):
            st.text(f"{row['subject']}: {row['detail']}")
            show.text("quiet", f"step_{number}", [words.quoted(row["next_step"])])
        sizes = [f"{label}: {words.spell(c, row[c])}" for c, label in SIZES.items() if row[c]]
        with size:
            show.text("quiet", f"size_{number}", sizes)
    if len(found.rows.rows) > SHOWN:
        card.caption("The CSV has the rest.")

if figures["set_aside"]:
    show.table(
        "Records set aside",
        data.query(pipeline.SET_ASIDE),
        ["started_at", "service", "name", "reason"],
        relation="set_aside",
        caption="The latest records whose counts cannot be true. They are in no total.",
    )
