"""From what was metered to what was billed, and on to who pays."""

import datetime as dt

import streamlit as st

from specmeter.dashboard import bill_forms, charts, data, place, show, words
from specmeter.dashboard.data import Result
from specmeter.dashboard.place import Row
from specmeter.warehouse.engine import literal
from specmeter.warehouse.finance import closing, focus, months, workbook
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows
from specmeter.warehouse.views import bills

FIGURES = ["billed_usd", "metered_usd", "coverage_ratio", "billed_hit_ratio", "metered_hit_ratio"]
CELL = ["day", "model", "token_kind"]
LINE = ["file", "source_row", "workspace", "api_key", "token_kind", "tokens", "billed_usd"]
TABS = ["Bridge", "Chargeback", "Bills", "Invoice lines", "Close"]


def lines(home: Home, month: dt.date, provider: str, day: dt.date, model: str | None) -> Rows:
    with months.opened(home, month, provider) as opened:
        return opened.lines(day, model)


def shares(home: Home, month: dt.date, by: str) -> Rows:
    with months.opened(home, month) as opened:
        return opened.chargeback(by)


def export(month: dt.date, by: str, *, as_focus: bool = False) -> bytes | str:
    with months.opened(Home.default(), month) as opened:
        return focus.rows(opened, by).to_csv() if as_focus else workbook.build(opened, by)


def choose(key: str, value: object) -> None:
    st.session_state[key] = value


def see_usage(cell: Row) -> None:
    choose("bridge_cell", None)
    place.clear_filters()
    place.narrow({"day": cell["day"]})
    place.narrow_to_specs({"model": cell["model"] and f"*{cell['model']}*"})


bill_forms.outcome()
billed = {f"{each:%Y-%m}": each for each in data.computed(months.billed_months)}
if not billed:
    bill_forms.upload()
    st.stop()

if (imported := st.session_state.pop("imported_month", None)) in billed:
    st.session_state["month"] = imported
left, middle, _ = st.columns([1, 2, 3])
month = billed[left.selectbox("Month", list(billed), key="month", bind="query-params")]
review = data.computed(bills.review, month)
known = sorted(review.accounts.records(), key=lambda each: each["status"] == "no bill")
accounts = {f"{each['provider']}: {each['account']}": each for each in known}
if not accounts:
    st.info("This month's files hold no charges or usage of AI.")
    bill_forms.upload()
    bill_forms.files(month)
    st.stop()
account = accounts[middle.selectbox("Account", list(accounts), key="account", bind="query-params")]
whose = account["provider"], account["account"]

show.metrics(account, ["status", *FIGURES], "bill_months")
bridge, chargeback, files, typed, close = st.tabs(TABS, key="tab", bind="query-params")

if bridge.open:
    left, right = bridge.columns([2, 1])
    steps = Result(bills.waterfall(review.bridges, whose), bills.source("bridge", month, whose))
    with left:
        charts.waterfall(
            "From metered to billed",
            steps,
            caption="Usage is at list price. Click a bar for its days and models.",
            opens=lambda row: choose("bridge_line", row["line"]),
        )
    with right.card("What happened"):
        told = [each.sentence for each in review.stories if each[:2] == whose]
        for sentence in told or ["Nothing needs explaining."]:
            st.text(sentence)

    with bridge:
        if any(row["adjustment_usd"] for row in steps.rows.records()):
            show.table("Since closing", steps, ["line", "usd", "adjustment_usd"], relation="bridge")
        line = f"{st.session_state.get('bridge_line', 'billed')}_usd"
        cells = bills.of_account(review.detail, whose)
        conditions = [f"{line} <> 0"] * (line != "billed_usd")
        if conditions:
            at = cells.columns.index(line)
            cells = Rows(cells.columns, [row for row in cells.rows if row[at]])
        amounts = dict.fromkeys(["metered_usd", line, "billed_usd"])
        show.table(
            f"{words.label(line)}, by day and model",
            Result(cells, bills.source("bill_comparison", month, whose, *conditions)),
            [*CELL, "line_type", "metered_tokens", "billed_tokens", *amounts],
            relation="bill_comparison",
            opens=lambda row: choose("bridge_cell", row),
            caption="Click a row for the bill's own lines.",
            empty="Nothing falls under this line.",
        )
        if review.plans.rows:
            show.table(
                "Flat plans",
                Result(review.plans, bills.of_month("plan_usage", month)),
                relation="plan_usage",
            )

    @st.dialog("The bill's lines", width="large", on_dismiss=lambda: choose("bridge_cell", None))
    def show_lines(cell: Row) -> None:
        show.text("strong", "cell", [f"{cell['day']} {cell['model'] or ''}"])
        found = data.computed(lines, month, whose[0], cell["day"], cell["model"])
        found = Rows(found.columns, [row for row in found.rows if row[3] in whose[1].split(" + ")])
        result = Result(found, bills.lines_source(cell["day"], cell["model"], whose))
        show.table("Lines", result, LINE, relation="bill_lines", empty="The bill has none.")
        if st.button("See what was metered that day", on_click=see_usage, args=[cell]):
            st.rerun()

    if cell := st.session_state.get("bridge_cell"):
        show_lines(cell)

if chargeback.open:
    with chargeback:
        bar = st.container(horizontal=True, vertical_alignment="bottom")
        by = bar.segmented_control(
            "Share by",
            months.DIMENSIONS,
            default="spec",
            required=True,
            format_func=words.label,
            key="by",
            bind="query-params",
        )
        bar.space("stretch")
        hint = "Every account of this month."
        for label, name, as_focus in (("Workbook", ".xlsx", False), ("FOCUS", "-focus.csv", True)):
            bar.download_button(
                label,
                lambda as_focus=as_focus: export(month, by, as_focus=as_focus),  # type: ignore[misc]
                f"ai-spend-{month:%Y-%m}{name}",
                help=hint,
                icon=":material/download:",
                on_click="ignore",
            )
        show.table(
            "Chargeback",
            Result(
                bills.of_account(data.computed(shares, month, by), whose),
                bills.source("chargeback", month, whose, f"dimension = {literal(by)}"),
            ),
            [by, "invoice", "currency", "amount"],
            relation="chargeback",
            caption="The shares add up to the invoice, to the cent."
            if account["invoice"]
            else "The shares add up to the bill, and may change until the month is closed.",
            empty="This account has no costs to share.",
            most=12,
        )

if files.open:
    with files:
        bill_forms.upload()
        bill_forms.files(month)

if typed.open:
    with typed:
        bill_forms.invoice_line(month, account)

if close.open:
    with close:
        bill_forms.close(month, account)
        history = Result(data.computed(closing.history, month), bills.of_month("closings", month))
        show.table("Closings", history, relation="closings", empty="This month was never closed.")
