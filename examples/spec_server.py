"""The MCP server that `review_agent.py` starts."""

from mcp.server import MCPServer

from specmeter.instrumentation import mcp_server, setup

setup("spec-server")
server = mcp_server(MCPServer("specs", log_level="WARNING"))


@server.tool()
def read_spec(spec_id: str) -> str:
    """Return the requirements of a SPEC."""
    return f"{spec_id}: after five failed sign-ins, lock the account for ten minutes. " * 40


if __name__ == "__main__":
    server.run()
