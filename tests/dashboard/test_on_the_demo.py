import re
import subprocess
import sys
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from specmeter.warehouse import reader
from tests.dashboard.browser import Tab
from tests.support.server import environment, serve


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    demo = [sys.executable, "-m", "specmeter.cli", "demo", "--no-dashboard", "--home"]
    subprocess.run([*demo, folder / "home"], env=environment(folder / "other"), check=True)
    with serve(folder, dashboard=True) as running:
        yield running


def one(server, sql, *parameters):
    return reader.query(server.home, sql, parameters).rows[0]


def test_every_page_draws_whole_and_agrees_with_sql(server, tab):
    spent, calls = one(server, "select sum(cost_usd), sum(calls) from usage")
    (avoidable,) = one(server, "select sum(saving_usd) from findings")
    (saved,) = one(server, "select sum(saved_usd) from cache_economics")
    figures = {
        "Overview": {"Spend": f"${spent:,.2f}", "Avoidable": f"${avoidable:,.2f}"},
        "SPECs": {"Cost": f"${spent:,.2f}", "Calls": f"{calls:,}"},
        "Cache": {"Saved": f"${saved:,.2f}"},
    }
    tab.open("health")
    for where in tab.everywhere():
        assert tab.faults() + tab.cut_off() == [], where
        headings = tab.page.locator("th, [data-testid=stMetricLabel]").all_text_contents()
        assert [heading for heading in headings if "_" in heading] == [], where
        unexplained = "[data-testid=stMetric]:not(:has([data-testid=stTooltipIcon]))"
        assert tab.page.locator(unexplained).all_inner_texts() == [], where
        for label, value in figures.pop(where, {}).items():
            expect(tab.figure(label)).to_have_text(value)
    assert not figures


def test_three_clicks_lead_from_the_overview_to_one_call(server, tab):
    dearest = "select {0}, sum(cost_usd) from calls where {1} group by 1 order by 2 desc"
    spec, spec_usd = one(server, dearest.format("spec_id", "true"))
    conversation, _ = one(server, dearest.format("conversation_id", "spec_id = $1"), spec)
    call, written = one(
        server,
        "select call_id, cache_write_tokens from calls where conversation_id = $1 "
        "order by started_at offset 1",
        conversation,
    )

    tab.open()
    tab.click_bar("Top SPECs")
    expect(tab.figure("Cost")).to_have_text(f"${spec_usd:,.2f}")
    assert sum(Decimal(row["cost_usd"]) for row in tab.rows("By token kind")) == spec_usd
    assert tab.faults() + tab.cut_off() == []

    tab.click_row("Conversations")
    with tab.redrawing():
        tab.page.go_back()
    expect(tab.figure("Cost")).to_have_text(f"${spec_usd:,.2f}")
    tab.click_row("Conversations")
    expect(tab.page).to_have_url(re.compile(f"id={conversation}"))
    assert tab.faults() + tab.cut_off() == []

    tab.click_row("Calls", 1)
    expect(tab.page.get_by_role("dialog")).to_contain_text(call)
    expect(tab.figure("Cache write")).to_have_text(f"{written:,}")

    tab.click(tab.page.get_by_role("dialog").get_by_role("button", name="Close"))
    expect(tab.page).to_have_url(re.compile(f"id={conversation}"))


def test_what_ifs_guardrails_and_servers_open_the_rows_behind_them(server, tab):
    tab.open("cache")
    best = tab.rows("What if")[0]
    tab.click_row("What if")
    parts = tab.rows("By SPEC and agent")
    assert sum(Decimal(row["saving_usd"]) for row in parts) == Decimal(best["saving_usd"])
    tab.click_row("By SPEC and agent")
    expect(tab.page).to_have_url(re.compile(f"specs.*open={parts[0]['spec_id']}"))

    for page, label, title, count, opened in (
        ("Agents and models", "Guardrails", "Guardrails", "decisions", "Decisions"),
        ("Tools and MCP", "MCP servers", "MCP servers", "calls", "Largest results"),
    ):
        tab.visit(page)
        tab.turn_to(label)
        expected = int(tab.rows(title)[0][count])
        tab.click_row(title)
        assert len(tab.rows(opened)) == expected
        assert tab.faults() + tab.cut_off() == []
        tab.click_row(opened)
        expect(tab.page).to_have_url(re.compile("conversation.*id="))


def test_filters_carry_across_pages_and_a_link_shares_them(server, tab):
    day, cost = one(
        server,
        "select cast(hour + interval 9 hour as date), sum(cost_usd) from usage "
        "where agent = 'planner' group by 1 order by 2 desc",
    )
    tab.open(f"?days={day}&days={day}&tz=Asia/Tokyo")
    tab.click(tab.offer("Agent", "planner"))
    expect(tab.figure("Spend")).to_have_text(f"${cost:,.2f}")
    tab.page.keyboard.press("Escape")

    tab.visit("Pipeline health")
    tab.visit("SPECs")
    with tab.redrawing():
        tab.page.reload()
    assert sum(Decimal(row["cost_usd"]) for row in tab.rows("SPECs")) == cost
    tab.card("SPECs").get_by_role("button", name="SQL").click()
    sql = tab.page.get_by_test_id("stPopoverBody").locator("code").text_content()
    assert sum(row["cost_usd"] for row in reader.query(server.home, sql).records()) == cost

    tab.open("cache?spec=nothing*")
    assert "No usage matches these filters" in tab.text()
    tab.press("Clear the filters")
    expect(tab.figure("Hit ratio")).to_be_visible()


def test_a_bar_narrows_to_its_day_in_any_browsers_time_zone(server, chromium):
    day, cost = one(
        server, "select cast(hour as date), sum(cost_usd) from usage group by 1 order by 1"
    )
    tab = Tab(chromium, server.dashboard_url, timezone_id="America/Los_Angeles")
    tab.open()
    expect(tab.card("Spend by day").locator(".role-axis-label text").first).to_have_text(
        f"{day:%b} {day.day}"
    )
    with tab.redrawing():
        # The first day's bar may be too low for a pointer.
        tab.bars("Spend by day").first.dispatch_event("click")
    expect(tab.page).to_have_url(re.compile(f"specs.*days={day}"))
    expect(tab.figure("Cost")).to_have_text(f"${cost:,.2f}")


def test_the_bridge_adds_up_and_a_bar_leads_to_the_bills_lines(server, tab):
    billed, unmetered = one(
        server,
        "select sum(usd) filter (line = 'billed'), sum(usd) filter (line = 'unmetered_usage') "
        "from bridge where provider = 'anthropic' and month in (select month from bill_days)",
    )
    tab.open("reconciliation")
    *steps, last = (Decimal(row["usd"]) for row in tab.rows("From metered to billed"))
    assert sum(steps) == last == round(billed, 2)

    tab.click_bar("From metered to billed", 1)
    cells = tab.rows("Unmetered usage, by day and model")
    assert sum(Decimal(cell["unmetered_usage_usd"]) for cell in cells) == unmetered
    tab.click_row("Unmetered usage, by day and model")
    assert {line["day"] for line in tab.rows("Lines")} == {cells[0]["day"]}
    tab.press("See what was metered that day")
    expect(tab.page).to_have_url(re.compile(f"specs.*days={cells[0]['day']}"))
    tab.visit("Reconciliation")
    expect(tab.page.get_by_role("dialog")).to_have_count(0)
