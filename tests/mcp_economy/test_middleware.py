"""The official client, which validates results against the advertised schemas, and `shrink`."""

import asyncio
import json
import re

import pytest
import toon_format
from mcp import Client

from specmeter.instrumentation.mcp_economy import Workflow, shrink, shrinker
from specmeter.instrumentation.tracing import spans
from tests.support.mcp_shop import invoices, shop

pytestmark = pytest.mark.anyio

CHECKOUT = {
    "initial": "cart",
    "allowed": {"issue": ["cart"], "pay": ["billed"]},
    "moves": {"issue": "billed", "pay": "done"},
}


def rest(result):
    found = re.search(r'_rest="(.*?)"', result.content[-1].text)
    return found and found[1]


async def listed(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


async def history(client):
    return (await client.call_tool("history")).structured_content["result"]


async def test_the_other_rows_come_without_running_the_tool_again(mode):
    async with Client(shrink(shop(), limit=50), mode=mode) as client:
        pages = [await client.call_tool("issue", {"count": 120})]
        while ticket := rest(pages[-1]):
            pages.append(await client.call_tool("issue", {"count": 120, "_rest": ticket}))
        assert await history(client) == ["issued"]
    assert [row for page in pages for row in page.structured_content["result"]] == invoices(120)
    assert [json.loads(b.text) for page in pages for b in page.content[:-1]] == invoices(120)
    assert pages[0].structured_content["_notice"] == pages[0].content[-1].text
    assert pages[2].content[-1].text == "Showing 20 of 120 rows after the first 100; 0 hidden."


async def test_forgotten_rows_are_fetched_again_only_by_a_read_only_tool(monkeypatch):
    monkeypatch.setattr(shrinker, "HELD_RESULTS", 1)
    async with Client(shrink(shop(), limit=2)) as client:
        tools = ("issue", "list_invoices", "export")
        tickets = [rest(await client.call_tool(name, {"count": 3})) for name in tools]
        refused = await client.call_tool("issue", {"count": 3, "_rest": tickets[0]})
        again = await client.call_tool("list_invoices", {"count": 3, "_rest": tickets[1]})
        assert (refused.is_error, await history(client)) == (True, ["issued"])
    assert again.structured_content["result"] == invoices(3)[2:]


async def test_select_limit_and_toon_together(mode):
    async with Client(shrink(shop(), limit=20, select=True, toon=True), mode=mode) as client:
        tools = await listed(client)
        page = await client.call_tool("find_invoices", {"count": 30, "_select": ["id"]})
        text = await client.call_tool("export", {"count": 30, "_select": ["id"]})
        one = await client.call_tool("get_invoice", {"id": 2, "_select": ["status"]})
        whole = await client.call_tool("get_invoice", {"id": 2, "_select": []})
        wrong = await client.call_tool("issue", {"count": 1, "_select": ["nope"]})
        assert await history(client) == []
    assert list(tools) == sorted(tools)
    offered = tools["list_invoices"].input_schema["properties"]["_select"]
    assert offered["items"]["enum"] == ["amount_cents", "id", "status"]
    ids = [{"id": n} for n in range(1, 21)]
    assert toon_format.decode(page.content[0].text) == {"invoices": ids, "total": 30}
    assert page.structured_content["invoices"] == ids
    assert (
        toon_format.decode(text.content[0].text)
        == json.loads(text.structured_content["result"])
        == ids
    )
    assert (one.structured_content, whole.structured_content) == (
        {"status": "paid"},
        invoices(2)[1],
    )
    assert "amount_cents, id, status" in wrong.content[0].text


async def test_a_group_never_makes_a_destructive_action_look_harmless(mode):
    server, seen = shop(), []

    async def access_rules(ctx, call_next):
        seen.append((ctx.params or {}).get("name"))
        return await call_next(ctx)

    server.middleware.append(access_rules)
    async with Client(shrink(server, group=True), mode=mode) as client:
        tools = await listed(client)
        smuggled = await client.call_tool("read_actions", {"action": "purge"})
        stray = await client.call_tool(
            "destructive_actions", {"action": "void", "id": 1, "dry_run": True}
        )
        assert (smuggled.is_error, stray.is_error, await history(client)) == (True, True, [])
        await client.call_tool("destructive_actions", {"action": "void", "id": 1, "dry_run": None})
        assert await history(client) == ["voided"]
    hints = {
        n: (t.annotations.read_only_hint, t.annotations.destructive_hint) for n, t in tools.items()
    }
    assert hints == {
        "destructive_actions": (False, True),
        "read_actions": (True, False),
        "write_actions": (False, False),
    }
    assert list(filter(None, seen)) == ["history", "void", "history"]


async def test_a_call_out_of_state_is_refused_and_the_list_stays(mode):
    async with Client(shrink(shop(), workflow=Workflow(**CHECKOUT)), mode=mode) as client:
        before = await listed(client)
        early = await client.call_tool("pay", {"cents": 5})
        await client.call_tool("issue", {"count": 1})
        assert (await client.call_tool("pay", {"cents": 0})).is_error
        await asyncio.gather(*(client.call_tool("pay", {"cents": 5}) for _ in range(3)))
        assert (await history(client), await listed(client)) == (["issued", "paid"], before)
    assert early.content[0].text == (
        "FORBIDDEN: pay needs the state billed, and the state is cart. "
        "To move on, call issue (to billed)."
    )


async def test_compact_descriptions_expand_and_their_cost_is_shown(mode, caplog, monkeypatch):
    monkeypatch.setattr(spans, "_said", set())
    workflow, heard = Workflow(**CHECKOUT, compact={"void": "Void."}, hide=True), asyncio.Queue()
    server = shrink(shop(), workflow=workflow)
    async with Client(server, mode=mode, message_handler=heard.put) as client, asyncio.timeout(20):
        before = await listed(client)
        if mode == "legacy":
            await client.call_tool("issue", {"count": 1})
            assert (await heard.get()).method == "notifications/tools/list_changed"
        else:
            async with client.listen(tools_list_changed=True) as events:
                await client.call_tool("issue", {"count": 1})
                assert type(await anext(events)).__name__ == "ToolsListChanged"
        after = await listed(client)
    assert (before["void"].description, "pay" in before) == ("Void.", False)
    assert (after["void"].description, "pay" in after) == ("Cancel one invoice for good.", True)
    assert re.search(r"tokens a turn smaller.*turns to repay", caplog.text)


async def test_callers_over_http_never_share_a_state(over_http):
    url = over_http(shrink(shop(), workflow=Workflow(**CHECKOUT)))
    async with Client(url, mode="legacy") as one, Client(url, mode="legacy") as other:
        await one.call_tool("issue", {"count": 1})
        assert (await other.call_tool("pay", {"cents": 5})).is_error
        assert not (await one.call_tool("pay", {"cents": 5})).is_error
    async with Client(url) as without_session:
        refused = await without_session.call_tool("issue", {"count": 1})
    assert "needs a key" in refused.content[0].text


async def test_a_key_tells_runs_apart(over_http):
    workflow = Workflow(**CHECKOUT, key=lambda ctx: ctx.meta["order"])
    async with Client(over_http(shrink(shop(), group=True, workflow=workflow))) as client:
        await client.call_tool(
            "write_actions", {"action": "issue", "count": 1}, meta={"order": "a"}
        )
        pay = {"action": "pay", "cents": 5}
        paid = [await client.call_tool("write_actions", pay, meta={"order": o}) for o in "ba"]
    assert [result.is_error for result in paid] == [True, False]


def test_a_state_that_cannot_be_reached_is_refused():
    with pytest.raises(ValueError, match="pay needs a list of states"):
        Workflow("cart", {"pay": ["biled"]}, {"issue": "billed"})
