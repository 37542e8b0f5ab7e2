"""The forms that change the books. The server's loader does the writing."""

import datetime as dt
import re
import tempfile
import time
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import streamlit as st

from specmeter.dashboard import data, show, words
from specmeter.dashboard.place import Row
from specmeter.warehouse import jobs
from specmeter.warehouse.bills import entered, reading
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import closing, imports, invoice_lines
from specmeter.warehouse.home import Home
from specmeter.warehouse.views import bills

_PATIENCE_SECONDS = 120
_RATE = "US dollars for one unit of the currency, as in 1.0850. Not needed for dollars."
_DAY_FIRST = {"Day first": True, "Month first": False}
# The library's messages name a command's options.
_FIELDS = {
    "--accept-difference": "Accept a difference",
    "--account": "Account",
    "--currency": "Currency",
    "--day-first": "Day first",
    "--decimal": "Decimal mark",
    "--map": "Columns",
    "--month": "Month of the file",
    "--month-first": "Month first",
    "--plan": "Plan",
    "--provider": "Provider",
    "--rate": "Exchange rate",
    "--sheet": "Sheet",
    "`bill add`": "Add an invoice line",
}


def outcome() -> None:
    """What the last form did."""
    if said := st.session_state.get("outcome"):
        card = st.card("Done", icon=":material/check_circle:", height="content")
        card.text("\n".join(said))
        card.header_extras.button("Dismiss", on_click=st.session_state.pop, args=["outcome"])


def upload() -> None:
    caption = (
        "An export of Anthropic, OpenAI, AWS, Google, Azure, OpenRouter or FOCUS, or your own "
        "sheet with headings such as Date, Model and Cost."
    )
    with st.card("Import a bill", caption=caption), st.form("upload", border=False):
        files = st.file_uploader("Files", accept_multiple_files=True, label_visibility="collapsed")
        boxes = st.grid(4)
        provider = boxes.text_input("Provider", placeholder="As the file says")
        hint = "Any name that you keep to. A file replaces the days that it covers in its account."
        account = boxes.text_input("Account", placeholder="As the file says", help=hint)
        currency = boxes.text_input("Currency", placeholder="As the file says")
        rate = boxes.text_input("Exchange rate", help=_RATE)
        with st.expander("If the file is ambiguous", type="compact"):
            grid = st.grid(3)
            order = grid.selectbox("Dates like 09/11/2026", list(_DAY_FIRST), index=None)
            decimal: Any = grid.selectbox("Decimal mark", [".", ","], index=None)
            sheet = grid.text_input("Sheet")
            month = grid.date_input("Month of the file", None, help="Any day of that month.")
            columns = grid.text_input("Columns", placeholder="day=Booked; amount=Net")

        def store() -> Iterable[str]:
            if not files:
                raise SpecmeterError("Choose a file first.")
            pairs = (pair.partition("=") for pair in columns.split(";") if pair.strip())
            options = Options(
                day_first=_DAY_FIRST.get(order or ""),
                decimal=decimal,
                sheet=sheet or None,
                rate=_rate(rate),
                currency=currency.strip() or None,
                provider=provider.strip() or None,
                month=month,
                mapping={field.strip(): name.strip() for field, _, name in pairs},
            )
            read = []
            for file in files:
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, Path(file.name).name)
                    path.write_bytes(file.getvalue())
                    read.append(reading.read(path, options))
            yield from _told(imports.store(Home.default(), _submit, read, account))
            if days := [day for bill in read for day in bill.days]:
                st.session_state["imported_month"] = f"{max(days):%Y-%m}"

        _on_submit("Import", store)


def invoice_line(month: dt.date, account: Row) -> None:
    caption = "For what no export has: seats, commitments, plans, credits and tax."
    with st.card("Add an invoice line", caption=caption), st.form("line", border=False):
        grid = st.grid(4)
        kind = grid.selectbox("Type", list(invoice_lines.TYPES), format_func=str.capitalize)
        amount = grid.text_input("Amount", placeholder="1234.50")
        currency = grid.text_input("Currency", "USD")
        rate = grid.text_input("Exchange rate", help=_RATE)
        provider = grid.text_input("Provider", account["provider"])
        # Accounts that are compared together each have their own invoice.
        name = grid.text_input("Account", account["account"].split(" + ")[0])
        description = grid.text_input("Description")
        plan = grid.text_input("Plan", help="The flat plan that it pays for, if any.")

        def add() -> Iterable[str]:
            line = invoice_lines.Line(
                provider=provider or "",
                month=month,
                type=kind,
                amount=_number("Amount", amount),
                description=description.strip() or None,
                currency=currency.strip(),
                rate=_rate(rate),
                account=(name or "").strip() or None,
                plan=plan.strip() or None,
            )
            return _told([invoice_lines.add(Home.default(), _submit, line)])

        _on_submit("Add the line", add)


def files(month: dt.date) -> None:
    listed = data.query(bills.files(month))
    columns = ["file", "status", "provider", "account", "first_day", "last_day", "total_usd"]
    show.table("Files and lines", listed, columns, relation="bill_imports")
    by_id = {row["import_id"]: row for row in listed.rows.records()}
    with st.form("withdraw"), st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox(
            "Remove or restore one. Nothing is ever deleted.",
            list(by_id),
            index=None,
            format_func=lambda key: f"{by_id[key]['file']} ({key}, {by_id[key]['status']})",
        )

        def change(decide: Callable[..., list[str]], done: str) -> list[str]:
            if not chosen:
                raise SpecmeterError("Choose a file or a line first.")
            notes = decide(Home.default(), _submit, chosen)
            return [f"{by_id[chosen]['file']} {done}.", *notes]

        _on_submit("Remove", lambda: change(imports.remove, "is removed"), "secondary")
        _on_submit("Restore", lambda: change(imports.restore, "stands"), "secondary")


def close(month: dt.date, account: Row) -> None:
    home, whose = Home.default(), (account["provider"], account["account"].split(" + ")[0])
    if account["status"] == "closed":
        caption = "The closing and your reason stay on record."
        with st.card("Reopen the month", caption=caption), st.form("reopen", border=False):
            reason = st.text_input("Reason")
            _on_submit("Reopen", lambda: [closing.reopen(home, _submit, month, reason, *whose)])
        return
    caption = "Freezes the bridge and the chargeback. Later data and prices appear as adjustments."
    with st.card("Close the month", caption=caption), st.form("close", border=False):
        grid = st.grid(4)
        number = grid.text_input("Invoice number")
        total = grid.text_input("Invoice total", placeholder="1234.50")
        currency = grid.text_input("Currency", placeholder="That of the bill")
        rate = grid.text_input("Exchange rate", help=_RATE)
        hint = "Close although the total is not that of the bill. The difference is unexplained."
        accept = st.checkbox("Accept a difference", help=hint)

        def freeze() -> list[str]:
            invoice = closing.Invoice(
                number=number,
                total=_number("Invoice total", total),
                currency=currency.strip() or None,
                rate=_rate(rate),
                accept_difference=accept,
            )
            return [closing.close(home, _submit, month, invoice, *whose)]

        _on_submit("Close the month", freeze)


def _on_submit(label: str, act: Callable[[], Iterable[str]], kind: Any = "primary") -> None:
    if not st.form_submit_button(label, type=kind):
        return
    st.session_state.pop("outcome", None)
    try:
        with st.spinner("Working"):
            st.session_state["outcome"] = list(act())
    except SpecmeterError as error:
        show.problem(_in_the_forms_words(str(error)))
    else:
        st.rerun()


def _in_the_forms_words(message: str) -> str:
    message = message.replace("Pass --", "Set --").replace("pass --", "set --")
    options = "|".join(sorted(_FIELDS, key=len, reverse=True))
    return re.sub(options, lambda found: f"“{_FIELDS[found[0]]}”", message)


def _submit(job: jobs.Job) -> None:
    path, deadline = jobs.post(Home.default(), job), time.monotonic() + _PATIENCE_SECONDS
    while path.exists():
        if time.monotonic() > deadline:
            raise SpecmeterError(
                "The change is saved, but not loaded yet, so do not send it again. "
                "See Pipeline health."
            )
        time.sleep(0.05)


def _told(imported: Iterable[imports.Imported]) -> Iterable[str]:
    for each in imported:
        total = "usage only" if each.total_usd is None else words.money(each.total_usd)
        yield " ".join([f"{each.file}: {total}, for account {each.account}.", *each.notes])


def _number(field: str, text: str) -> Decimal:
    try:
        return entered.number(text)
    except ValueError as error:
        raise SpecmeterError(f"“{field}”: {error}") from error


def _rate(text: str) -> Decimal | None:
    return _number("Exchange rate", text) if text.strip() else None
