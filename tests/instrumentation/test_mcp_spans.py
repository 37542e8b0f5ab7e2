"""A real `mcp` client and server, in two processes."""

import pytest

from tests.support import emitted

PROGRAM = """
    import asyncio, os, sys
    from mcp import Client, StdioServerParameters
    from mcp.server import MCPServer
    from specmeter.instrumentation import agent, mcp_client, mcp_server, setup, spec, tool

    setup()
    server = mcp_server(MCPServer("specs"))

    @server.tool()
    def read(name: str) -> str:
        with tool("inner"):
            return {"PRIVATE": "PRIVATE" * 3}[name]

    async def main():
        env = dict(os.environ)
        child = StdioServerParameters(command=sys.executable, args=[__file__, "-"], env=env)
        async with mcp_client(Client(child, mode=os.environ["MODE"])) as client:
            for spec_id, name in (("SPEC-A-001", "PRIVATE"), ("SPEC-B-002", "PRIVATE?")):
                with spec(spec_id), agent("lead"):
                    await client.call_tool("read", {"name": name})

    server.run() if sys.argv[1:] else asyncio.run(main())
"""


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_both_sides_report_each_call_under_its_spec(tmp_path, mode, version):
    wire = emitted.run(tmp_path, PROGRAM, MODE=mode)
    sent, served = wire.spans("MCP send tools/call"), wire.spans("tools/call")

    for spans in (sent, served, wire.spans("execute_tool inner")):
        owners = [(span.facts["spec.id"], span.facts["gen_ai.agent.name"]) for span in spans]
        assert owners == [("SPEC-A-001", "lead"), ("SPEC-B-002", "lead")]
    for good, bad in (sent, served):
        assert good.facts.items() >= {
            ("mcp.method.name", "tools/call"),
            ("mcp.protocol.version", version),
            ("mcp.session.id", sent[1].facts["mcp.session.id"]),
            ("specmeter.mcp.server", "specs"),
            ("gen_ai.tool.name", "read"),
            ("specmeter.tool.result.size", 21),
        }
        assert bad.facts["error.type"] == "tool_error"
    for side in ("client", "server"):
        points = wire.points(f"mcp.{side}.operation.duration")
        assert sum(p.raw.count for p in points if p.facts["mcp.method.name"] == "tools/call") == 2
    assert wire.points("mcp.client.session.duration")[0].facts == {"mcp.protocol.version": version}
    assert len(wire.points("mcp.server.session.duration")) == (mode == "legacy")
    assert wire.points("gen_ai.invoke_agent.tool_calls")[0].raw.sum == 2
    assert b"PRIVATE" not in wire.bytes()
