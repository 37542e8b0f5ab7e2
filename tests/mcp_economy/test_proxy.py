import asyncio
import json
import math
import os
import re
import signal
import subprocess

import pytest
import toon_format
from mcp import Client, MCPError, StdioServerParameters

from specmeter.warehouse import reader
from tests.support import claude_code, git, loopback, mcp_canned, mcp_shop
from tests.support.mcp_canned import tool
from tests.support.server import environment, serve
from tests.support.shell import SPECMETER, specmeter

pytestmark = pytest.mark.anyio

TYPESCRIPT_SERVER = os.environ.get("SPECMETER_TEST_MCP_SERVER")


def proxy(env, *words):
    arguments = ["mcp", "proxy", *words]
    return StdioServerParameters(command=str(SPECMETER), args=arguments, env=env, cwd=env["HOME"])


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"


def test_with_no_option_not_a_byte_changes(mcp):
    sent = [
        b'{"method" : "tools/call", "id": 0, "params": {"name": "\\u0061", "n": 1.10}}\r\n',
        b'{"id": 1, "method": "tools/list"}\n',
        b"not JSON \xff\n",
        b'[{"id": 3, "method": "ping"}]\n',
        b'{"id": 4, "method": "tools/call", "params": {"arguments": 5, "_meta": []}}\n',
        b'{"id": 5, "method": "x", "params": {"text": "%s"}}\n' % (b"x" * 2**20),
    ]
    command, lines = [*mcp_canned.COMMAND, "--echo"], b"".join(sent)
    direct = subprocess.run(command, input=lines, capture_output=True)
    proxied = mcp("proxy", "--", *command, input=lines, text=False)
    assert len(direct.stdout.splitlines()) == len(sent)
    assert (proxied.stdout, proxied.returncode) == (direct.stdout, 7)


def test_every_page_is_listed_and_a_call_needs_no_list_first(mcp, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([tool(name) for name in "ecabd"]))
    lines = request(1, "tools/call", name="actions", arguments={"action": "d"})
    lines += request(2, "tools/list")
    run = mcp("proxy", "--group", "--", *mcp_canned.COMMAND, "tools.json", input=lines)
    replies = {r["id"]: r["result"] for r in map(json.loads, run.stdout.splitlines())}
    assert (replies[1], list(replies[2]), len(replies)) == ({"content": []}, ["tools"], 2)
    assert replies[2]["tools"][0]["inputSchema"]["properties"]["action"]["enum"] == list("abcde")


def test_a_rewritten_call_keeps_its_numbers_exact(mcp, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([tool("a"), tool("b")]))
    call = request(1, "tools/call", name="actions", arguments={"action": "a", "n": "N"})
    numbers = "[0.1234567890123456789012,1e999,123456789012345678901234567890]"
    tapped = ["sh", "-c", 'tee got | "$@"', "sh", *mcp_canned.COMMAND, "tools.json"]
    mcp("proxy", "--group", "--", *tapped, input=call.replace('"N"', numbers))
    assert f'"name":"a","arguments":{{"n":{numbers}}}' in (tmp_path / "got").read_text()


def test_stopping_the_proxy_stops_the_server(env):
    command = [SPECMETER, "mcp", "proxy", "--", "sh", "-c", "echo $$; exec sleep 60"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        server = int(run.stdout.readline())
        run.terminate()
        assert run.wait(30) == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_python_server(env, mode, protocol, transport, over_http):
    server = mcp_shop.COMMAND if transport == "stdio" else [over_http(mcp_shop.shop())]
    through = proxy(env, "--limit=50", "--select", "--toon", "--", *server)
    async with Client(through, mode=mode) as client, asyncio.timeout(60):
        assert client.protocol_version == protocol
        result = await client.call_tool("list_invoices", {"_select": ["id"]})
        ids = [{"id": n} for n in range(1, 51)]
        assert (
            toon_format.decode(result.content[0].text) == result.structured_content["result"] == ids
        )
        assert "70 hidden" in result.content[1].text

        assert (await client.call_tool("logo")).content[0].data == "iVBORw=="
        assert "nothing to pay" in (await client.call_tool("pay", {"cents": 0})).content[0].text
        assert (await client.read_resource("shop://terms")).contents[0].text == "30 days"
        prompt = await client.get_prompt("remind", {"name": "Ada"})
        assert prompt.messages[0].content.text == "Remind Ada"
        with pytest.raises(MCPError, match="Unknown resource"):
            await client.read_resource("shop://absent")

        progressed = asyncio.Event()

        async def on_progress(*_):
            progressed.set()

        waiting = asyncio.create_task(client.call_tool("wait", {"seconds": 60}, None, on_progress))
        await progressed.wait()
        waiting.cancel()
        while (await client.call_tool("history")).structured_content["result"] != ["cancelled"]:
            await asyncio.sleep(0.01)


@pytest.mark.skipif(not TYPESCRIPT_SERVER, reason="$SPECMETER_TEST_MCP_SERVER is not set")
async def test_the_published_typescript_memory_server(env, mode, tmp_path):
    env = env | {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    people = [{"name": f"p{n}", "entityType": "person", "observations": ["x"]} for n in range(30)]
    levers = ["--limit=20", "--select", "--toon"]
    async with Client(proxy(env, *levers, "--group", "--", TYPESCRIPT_SERVER), mode=mode) as client:
        made = await client.call_tool(
            "write_actions", {"action": "create_entities", "entities": people}
        )
    assert made.structured_content["entities"] == json.loads(made.content[0].text) == people[:20]

    async with Client(proxy(env, *levers, "--", TYPESCRIPT_SERVER), mode=mode) as client:
        first = await client.call_tool("read_graph", {"_select": ["name"]})
        ticket = re.search(r'_rest="(.*?)"', first.content[1].text)[1]
        second = await client.call_tool("read_graph", {"_rest": ticket})
    named = [{"name": f"p{n}"} for n in range(20)]
    assert toon_format.decode(first.content[0].text) == {"entities": named, "relations": []}
    assert second.structured_content["entities"] == people[20:]


CLIENT = """
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters
from specmeter.instrumentation import mcp_client, setup, spec
from specmeter.instrumentation.mcp_economy import shrink
from tests.support.mcp_shop import shop

async def main(mode, command, *arguments):
    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    if command == "middleware":
        server = shrink(shop(), limit=50, toon=True, group=True)
    async with mcp_client(Client(server, mode=mode)) as client:
        with spec(f"SPEC-{mode.upper()}-001"):
            await client.list_tools()
            result = await client.call_tool("read_actions", {"action": "export", "count": 500})
    print(json.dumps([block.text for block in result.content]))

setup("agent")
asyncio.run(main(*sys.argv[1:]))
"""


def test_a_call_lands_once_under_the_clients_spec(tmp_path, pytestconfig):
    levers = ["--limit=50", "--toon", "--group"]
    through = [SPECMETER, "mcp", "proxy", *levers, "--", *mcp_shop.COMMAND, "--instrumented"]
    with serve(tmp_path) as collector:
        env = collector.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_url}
        env["PYTHONPATH"] = str(pytestconfig.rootpath)
        for words in (["auto", *through], ["legacy", *through], ["auto", "middleware"]):
            command = [mcp_shop.COMMAND[0], "-c", CLIENT, *words]
            blocks = json.loads(subprocess.check_output(command, env=env, cwd=tmp_path))
        collector.wait_until_loaded()
    table, notice = (math.ceil(len(text) / 3.5) for text in blocks)
    before = math.ceil(len(json.dumps(mcp_shop.invoices(500), indent=2)) / 3.5)
    calls = reader.query(
        collector.home,
        """select spec_id, mcp_protocol_version, mcp_server, original_tokens, result_tokens,
        overhead_tokens from tool_calls order by started_at""",
    )
    measured = ("shop", before, table + notice, notice)
    assert [tuple(row) for row in calls.rows] == [
        ("SPEC-AUTO-001", "2026-07-28", *measured),
        ("SPEC-LEGACY-001", "2025-11-25", *measured),
        ("SPEC-AUTO-001", "2026-07-28", *measured),
    ]
    lists = reader.query(
        collector.home,
        """select distinct tools_count from stored_labelled()
        where signal = 'span' and name = 'tools/list' and service = 'specmeter-mcp-proxy'""",
    )
    assert [tuple(row) for row in lists.rows] == [(3,)]


async def test_a_client_without_telemetry_gets_its_branchs_spec_and_the_sql_estimate(tmp_path):
    shop = git.repository(tmp_path / "shop", "feature/SPEC-PAY-002")
    with serve(tmp_path) as collector:
        through = proxy(collector.env, "--", *mcp_shop.COMMAND)
        through.env["OTEL_EXPORTER_OTLP_ENDPOINT"], through.cwd = collector.http_url, shop
        async with Client(through) as client:
            for count in range(1, 15):
                await client.call_tool("export", {"count": count})
            await client.call_tool("pay", {"cents": 0}, meta={"claudecode/toolUseId": "toolu_1"})
        collector.wait_until_loaded()
    calls = reader.query(
        collector.home,
        """select spec_id, tool, tool_call_id, error_type, count(*),
        bool_and(result_tokens = ceil(result_size / 3.5) and result_tokens = original_tokens)
        from tool_calls group by all order by tool""",
    )
    assert [tuple(row) for row in calls.rows] == [
        ("SPEC-PAY-002", "export", None, None, 14, True),
        ("SPEC-PAY-002", "pay", "toolu_1", "tool_error", 1, True),
    ]
    totals = reader.query(
        collector.home,
        """select sum(value) = (select sum(result_tokens) from tool_calls)
        from metric_points where name like 'specmeter.tool.result.%tokens' group by name""",
    )
    assert [tuple(row) for row in totals.rows] == [(True,), (True,)]


async def test_a_call_of_a_destructive_tool_is_marked_alone_or_in_a_group(tmp_path):
    with serve(tmp_path) as collector:
        env = collector.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_url}
        async with Client(proxy(env, "--", *mcp_shop.COMMAND)) as client:
            await client.list_tools()
            await client.call_tool("purge", {})
            await client.call_tool("pay", {"cents": 1})
        async with Client(proxy(env, "--group", "--", *mcp_shop.COMMAND)) as client:
            await client.call_tool("destructive_actions", {"action": "void", "id": 1})
            await client.call_tool("destructive_actions", {"action": "void", "id": "x"})
        collector.wait_until_loaded()
    calls = reader.query(collector.home, "select tool, hazard from tool_calls order by started_at")
    assert [tuple(row) for row in calls.rows] == [
        ("purge", "destructiveHint"),
        ("pay", None),
        ("void", "destructiveHint"),
        ("void", None),
    ]


@claude_code.needs_claude
def test_claude_codes_own_report_of_a_proxied_call_is_the_same_call(tmp_path):
    shop = git.repository(tmp_path / "shop", "feature/SPEC-PAY-003")
    script = {"JOB": [("mcp__shop__list_invoices", {"count": 500})]}
    with serve(tmp_path) as collector:
        specmeter(collector.env, "setup", "claude-code", "--endpoint", collector.http_url)
        server = {
            "command": str(SPECMETER),
            "args": ["mcp", "proxy", "--limit=50", "--select", "--toon", "--", *mcp_shop.COMMAND],
            "env": {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_url},
        }
        (shop / ".mcp.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
        path = tmp_path / "user" / ".claude" / "settings.json"
        trust = {"enableAllProjectMcpServers": True, "permissions": {"allow": ["mcp__shop"]}}
        path.write_text(json.dumps(json.loads(path.read_text()) | trust))
        with loopback.serving(claude_code.messages_api(script, [])) as api:
            claude_code.run("JOB", cwd=shop, environment=environment(tmp_path), api=api)
        collector.wait_until_loaded()
    (call,) = reader.query(collector.home, "select * from tool_calls").records()
    assert (call["spec_id"], call["agent"], call["error_type"]) == ("SPEC-PAY-003", "main", None)
    (transcript,) = (tmp_path / "user" / ".claude" / "projects").glob("*/*.jsonl")
    (row,) = (line for line in transcript.read_text().splitlines() if '"tool_result"' in line)
    shown = json.loads(row)["message"]["content"][0]["content"]
    assert call["result_tokens"] == math.ceil(len(shown) / 3.5)
    assert call["original_tokens"] > 5 * call["result_tokens"]
