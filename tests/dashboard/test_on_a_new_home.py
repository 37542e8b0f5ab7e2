import io
import re
import zipfile
from decimal import Decimal
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from specmeter.warehouse import reader
from tests.dashboard.browser import FILTERED, Tab
from tests.support import corpus
from tests.support.server import request as send
from tests.support.server import serve
from tests.support.telemetry import agent, span, tool, usage
from tests.support.work import Thread

# Markdown, HTML, a formula and a quote. Were it rendered, it would ask another port for an image.
ODD = "**b** $x$ <img src=//127.0.0.1:9/a> ![](//127.0.0.1:9/b) o'clock"
SETTINGS = """
[[budget]]
spec = "SPEC-ODD-*"
usd = 1
[routing.agents]
main = { model = "haiku" }
"""


@pytest.fixture
def server(chromium, home, tmp_path):
    home.settings.write_text(SETTINGS)
    with serve(tmp_path, home=home, dashboard=True) as running:
        yield running


def test_an_empty_home_says_what_to_do_and_fills_in_by_itself(server, tab):
    tab.open("health")
    for where in tab.everywhere():
        assert tab.faults() == [], where
        assert where not in FILTERED or "specmeter setup claude-code" in tab.text(), where

    tab.visit("Overview")
    for case in corpus.OTLP_CASES:
        for request in corpus.requests("otlp", case):
            server.post(request.signal, request.body)
    names = {"spec.id": "SPEC-ODD-001", "gen_ai.conversation.id": ODD}
    for request in (
        span("lead", agent(ODD) | names, lasts=9),
        span("call", usage(100_000, 60_000, id=ODD) | names, parent="lead"),
        span("tool", tool(ODD) | names, parent="lead", at=2),
    ):
        server.post(request.signal, request.body)
    server.wait_until_loaded()
    ((spent,),) = reader.query(server.home, "select sum(cost_usd) from usage").rows
    expect(tab.figure("Spend")).to_have_text(f"${spent:,.2f}")

    tab.open("health")
    for where in tab.everywhere():
        assert tab.faults() == [], where
        if where == "Budgets":
            # 100,000 tokens at $2 and 60,000 at $10 a million.
            (budget,) = tab.rows("Budgets in dollars")
            assert (budget["used"], budget["state"]) == ("0.8", "warning")
        if where.endswith("Routing"):
            drift = tab.rows("Declared against observed routing")
            assert ("main", "model") in {(row["agent"], row["drift"]) for row in drift}

    tab.open("conversation?" + urlencode({"call": ODD}))
    expect(tab.page.get_by_role("dialog")).to_contain_text(ODD)
    assert f"Conversation {ODD}" in tab.text()
    assert tab.faults() == []


def test_rejected_requests_appear_although_nothing_was_loaded(server, tab):
    tab.open("health")
    expect(tab.figure("Rejected")).to_have_text("0")
    assert (
        send(f"{server.http_url}/v1/traces", b"{", {"Content-Type": "application/json"}).status
        == 400
    )
    expect(tab.figure("Rejected")).to_have_text("1")
    assert [row["reason"] for row in tab.rows("Rejected requests")] == ["not valid OTLP"]


def test_a_flat_plan_is_shown_at_list_price(chromium, home, tmp_path):
    home.settings.write_text('[[billing]]\naccount = "max"\nplan = "Max"\n')
    with serve(tmp_path, home=home, dashboard=True) as server:
        request = span("call", usage(100_000, 60_000))
        server.post(request.signal, request.body)
        server.wait_until_loaded()
        tab = Tab(chromium, server.dashboard_url)
        tab.open()
        # 100,000 tokens at $2 and 60,000 at $10 a million.
        expect(tab.figure("List value")).to_have_text("$0.80")
        assert "$0.8000 has no SPEC" in tab.text()
        tab.click_bar("Top SPECs")
        assert [row["list_usd"] for row in tab.rows("By token kind")] == ["0.2", "0", "0", "0.6"]
        tab.click_row("Conversations")
        expect(tab.figure("List value")).to_have_text("$0.80")
        tab.visit("Agents and models")
        (provider,) = tab.rows("Providers")
        assert (provider["list_usd"], "cost_usd" in provider) == ("0.8", False)

        for request in Thread().turn().tool("dump", 58_000).turn(70_000).requests:
            server.post(request.signal, request.body)
        server.wait_until_loaded()
        tab.open("tools")
        (tool,) = tab.rows("Tools")
        assert (tool["plan_carried_usd"], "carried_usd" in tool) == ("0.116", False)
        assert tab.faults() == []
        tab.page.close()


def test_finance_closes_a_month_without_a_terminal(server, tab):
    def fill(label, text):
        tab.page.get_by_role("textbox", name=label, exact=True).fill(text)

    def upload(content):
        file = {"name": "cost.csv", "mimeType": "text/csv", "buffer": content}
        with tab.page.expect_response(re.compile("upload_file")):
            tab.page.locator("input[type=file]").set_input_files(file)
        expect(tab.page.get_by_role("button", name=re.compile("Remove cost.csv"))).to_be_visible()
        tab.press("Import")

    tab.open("reconciliation")
    upload(b"not,a\nbill,at all\n")
    expect(tab.page.locator(".st-key-problem")).to_contain_text("cost.csv")

    tab.open("reconciliation")
    fill("Account", "acme")
    upload((corpus.CORPUS / "bills" / "anthropic_console_cost.csv").read_bytes())
    expect(tab.figure("Billed")).to_have_text("$110.06")

    tab.click_row("Billed, by day and model")
    expect(tab.page.get_by_role("dialog")).to_contain_text("2026-11-09")
    assert {row["file"] for row in tab.rows("Lines")} == {"cost.csv"}
    tab.click(tab.page.get_by_role("dialog").get_by_role("button", name="Close"))

    tab.turn_to("Invoice lines")
    fill("Amount", "20")
    fill("Currency", "EUR")
    tab.press("Add the line")
    expect(tab.page.locator(".st-key-problem")).to_contain_text("“Exchange rate”")
    fill("Exchange rate", "1.10")
    tab.press("Add the line")
    expect(tab.figure("Billed")).to_have_text("$132.06")

    tab.turn_to("Close")
    fill("Invoice number", "INV-7")
    fill("Invoice total", "132.06")
    fill("Currency", "USD")
    tab.press("Close the month")
    expect(tab.figure("Status")).to_have_text("Closed")
    closed = reader.query(server.home, "select account, invoice, invoice_total from closings")
    assert closed.rows == [("acme", "INV-7", Decimal("132.06"))]

    tab.turn_to("Chargeback")
    assert sum(Decimal(row["amount"]) for row in tab.rows("Chargeback")) == Decimal("132.06")
    book = tab.download(tab.page.get_by_role("button", name="Workbook"))
    assert b"INV-7" in zipfile.ZipFile(io.BytesIO(book)).read("xl/sharedStrings.xml")
    assert tab.faults() + tab.cut_off() == []
