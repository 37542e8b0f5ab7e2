import json
import math
from decimal import Decimal

import pytest

from specmeter.instrumentation import estimates
from specmeter.instrumentation.mcp_economy import profile
from specmeter.instrumentation.mcp_economy.workflow import turns_to_repay
from tests.support import mcp_canned, mcp_shop
from tests.support.mcp_canned import record, rows, tool

INVOICE = ("id", "status", "amount_cents")


def response(*sizes, overhead=0):
    blocks = [{"type": "text", "text": "x" * size} for size in sizes]
    return profile.response("t", {"content": blocks}, overhead)


@pytest.mark.parametrize(("text", "tokens"), [("", 0), ("x" * 7, 2), ("x" * 8, 3), ("😀" * 4, 3)])
def test_estimate(text, tokens):
    assert estimates.tokens(text) == tokens


def test_blocks_are_rounded_one_by_one_and_images_are_not_counted():
    assert response(8, 8).tokens == 6
    seen = profile.response("t", {"content": [{"type": "image", "data": "x" * 700}]})
    assert (seen.tokens, seen.uncounted_blocks) == (0, 1)


@pytest.mark.parametrize(
    ("size", "risk", "advisory"),
    [
        (3_500, "low", None),
        (3_501, "medium", None),
        (14_000, "medium", None),
        (14_001, "high", "HIGH TOKEN DENSITY"),
        (28_000, "high", "HIGH TOKEN DENSITY"),
        (28_001, "critical", "COGNITIVE OVERLOAD"),
    ],
)
def test_risk(size, risk, advisory):
    assert (response(size).risk, response(size).advisory) == (risk, advisory)


@pytest.mark.parametrize(
    ("sizes", "ratio", "advisory"),
    [
        ((350, 105), 0.30, None),
        ((350, 106), 0.31, "OVERHEAD WARNING"),
        ((14_000, 7_000), 0.5, "HIGH TOKEN DENSITY"),
        ((10,), math.inf, "OVERHEAD WARNING"),
        ((), 0, None),
    ],
)
def test_overhead(sizes, ratio, advisory):
    seen = response(*sizes, overhead=1)
    assert (seen.overhead_ratio, seen.advisory) == (ratio, advisory)


@pytest.mark.parametrize(
    ("bounds", "most", "risk"),
    [({}, 2_400, "medium"), ({"maxItems": 50}, 1_250, "medium"), ({"maxItems": 10}, 290, "low")],
)
def test_static_size(bounds, most, risk):
    found = profile.definition(tool("t", rows(*INVOICE, **bounds)))
    assert (found.min_tokens, found.max_tokens, found.size_risk) == (44, most, risk)


def test_static_size_of_capped_text():
    capped = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 35_000}}}
    assert profile.definition(tool("t", capped)).max_tokens == 10_000


def limited(**limit):
    return {"inputSchema": {"type": "object", "properties": {"limit": limit}}}


@pytest.mark.parametrize(
    ("definition", "risk"),
    [
        (tool("t", rows(*"abcdefghijk")), "critical"),
        (tool("t", rows(*"abcdefghij")), "high"),
        (tool("t", {"type": "object", "properties": {"data": rows("a")}}), "high"),
        (tool("t", rows(*map(str, range(21)), maxItems=5)), "medium"),
        (tool("t", rows(*map(str, range(20)), maxItems=5)), "low"),
        (tool("t", rows("a", "b", maxItems=2)), "low"),
        (tool("t", record("a", "b")), "low"),
        (tool("t", rows("a"), **limited(default=10, maximum=100)), "low"),
        (tool("t", rows("a"), **limited(default=10)), "high"),
        (tool("t", rows("a"), **limited(maximum=100)), "high"),
        (tool("t"), "unknown"),
        (tool("t", record("text")), "unknown"),
        (tool("t", {"type": "object", "properties": {"data": {"type": "object"}}}), "unknown"),
    ],
)
def test_inflation_risk(definition, risk):
    assert profile.definition(definition).inflation_risk == risk


def test_a_schema_that_refers_to_itself_ends():
    fields = {f"f{n}": {"$ref": "#"} for n in range(60)} | {"children": {"type": "array"}}
    assert "children" in profile.definition(tool("t", {"properties": fields})).unbounded


def test_vague_descriptions():
    described = {
        "a": "",
        "getUsers": "Gets the user.",
        "b": "Search the orders by date.",
        "c": "Search the orders by date.",
        "d": "Refund one payment in full.",
        "e": "按日期搜索订单",
    }
    tools = [tool(name, description=text) for name, text in described.items()]
    assert list(profile.vagueness(tools)) == ["a", "getUsers", "b", "c"]


def test_a_changed_list_takes_long_to_repay():
    assert turns_to_repay(500, 100_000) == 2_300


def of_kind(run, kind):
    assert run.returncode == 0, run.stderr
    return [row for row in json.loads(run.stdout) if row["kind"] == kind]


def test_a_url_is_profiled_and_only_the_named_tool_is_called(mcp, over_http):
    server, called = mcp_shop.shop(), []

    async def watch(ctx, call_next):
        if ctx.method == "tools/call":
            called.append((ctx.params["name"], ctx.request.headers["x-team"]))
        return await call_next(ctx)

    server.middleware.append(watch)
    call = 'export={"count": 500}'
    run = mcp("profile", "--format=json", "--header=X-Team: a", "--call", call, over_http(server))
    assert called == [("export", "a")]
    (menu,) = of_kind(run, "menu")
    assert menu["protocols"] == "2026-07-28, 2025-11-25"
    assert menu["tokens"] == sum(row["tokens"] for row in of_kind(run, "definition"))
    assert (menu["is_list_stable"], menu["is_order_stable"]) == (True, True)
    (seen,) = of_kind(run, "response")
    assert seen["tokens"] == math.ceil(len(json.dumps(mcp_shop.invoices(500), indent=2)) / 3.5)
    savings = [row["saves_tokens"] or 0 for row in of_kind(run, "advice")]
    assert savings == sorted(savings, reverse=True)
    assert "--limit" in of_kind(run, "advice")[0]["advice"]


def test_a_named_call_that_fails_says_why(mcp, over_http):
    run = mcp("profile", "--call", 'export={"count": "many"}', over_http(mcp_shop.shop()))
    assert run.stderr.startswith("export failed: ")
    assert "count" in run.stderr


def test_pages_cost_and_an_unstable_order(mcp, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([tool(name) for name in "abcde"]))
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "specmeter.toml").write_text(
        '[[price]]\nmodel = "own"\ninput = 5\noutput = 5\ncache_read = 0.5\ncache_write = 6.25\n'
    )
    server = [*mcp_canned.COMMAND, "tools.json", "--rotate"]
    (menu,) = of_kind(mcp("profile", "--format=json", "--model=own", "--", *server), "menu")
    # Each definition is 94 characters.
    assert (menu["tools"], menu["tokens"], menu["protocols"]) == (5, 135, "2025-11-25")
    assert Decimal(menu["uncached_usd"]) == Decimal("0.675")
    assert Decimal(menu["cached_usd"]) == Decimal("0.06827625")
    assert (menu["is_list_stable"], menu["is_order_stable"]) == (True, False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--call", "a={", "--", "true"], "not JSON"),
        (["--call", "nope", "--", *mcp_canned.COMMAND, "tools.json"], "no tool 'nope'. It has: a"),
        (["--protocol=2026-07-28", "--", *mcp_canned.COMMAND, "tools.json"], "speaks 2025-11-25"),
        (["--", "echo", "a banner"], "Failed to parse"),
        (["--", "./absent"], "'./absent' is not a program"),
        (["--", "true"], "true: the server ended before it answered"),
        (["--timeout=0.2", "--", "sh", "-c", "cat > /dev/null"], "no answer in 0.2 seconds"),
        (["ftp://127.0.0.1/mcp"], "starts with http"),
    ],
)
def test_failures_name_their_cause(mcp, tmp_path, words, message):
    (tmp_path / "tools.json").write_text(json.dumps([tool("a")]))
    run = mcp("profile", *words)
    assert run.returncode != 0
    assert message in run.stderr
    assert "Traceback" not in run.stderr
