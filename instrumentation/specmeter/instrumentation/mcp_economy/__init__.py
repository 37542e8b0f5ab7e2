"""What an MCP server costs in tokens: profile it, lock it, and shrink it."""

from specmeter.instrumentation.mcp_economy.middleware import shrink
from specmeter.instrumentation.mcp_economy.workflow import Workflow

__all__ = ["Workflow", "shrink"]
