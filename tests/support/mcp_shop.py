"""A simulated shop as an MCP server. Run it as a script for stdio, or build it with `shop()`."""

import asyncio
import json
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

COMMAND = [sys.executable, __file__]
READS = ToolAnnotations(read_only_hint=True)
ADDS = ToolAnnotations(destructive_hint=False)
DESTROYS = ToolAnnotations(destructive_hint=True)


class Invoice(BaseModel):
    id: int
    status: str
    amount_cents: int


class Page(BaseModel):
    invoices: list[Invoice]
    total: int


def invoices(count):
    return [{"id": i, "status": "paid", "amount_cents": 1000 + i} for i in range(1, count + 1)]


def shop():
    server, happened = MCPServer("shop"), []

    @server.tool(annotations=READS)
    def list_invoices(count: int = 120) -> list[Invoice]:
        """List the newest invoices with their status and amount."""
        return [Invoice(**row) for row in invoices(count)]

    @server.tool(annotations=READS)
    def find_invoices(count: int) -> Page:
        """Search the invoices, and count the matches."""
        return Page(invoices=invoices(count), total=count)

    @server.tool(annotations=READS)
    def get_invoice(id: int) -> Invoice:
        """Fetch one invoice by its number."""
        return Invoice(**invoices(id)[-1])

    @server.tool(annotations=READS)
    def export(count: int) -> str:
        """Give invoices as JSON text for a spreadsheet."""
        return json.dumps(invoices(count), indent=2)

    @server.tool(annotations=READS)
    def history() -> list[str]:
        """Tell what has changed the shop so far."""
        return happened

    @server.tool(annotations=READS)
    def logo() -> Image:
        """Logo tool."""
        return Image(data=b"\x89PNG", format="png")

    @server.tool(annotations=READS)
    async def wait(seconds: float, ctx: Context) -> str:
        """Report progress, then sleep for a while."""
        try:
            await ctx.report_progress(1, 2)
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            happened.append("cancelled")
            raise
        return "rested 😀"

    @server.tool(annotations=ADDS)
    def issue(count: int) -> list[Invoice]:
        """Create invoices and send them to customers."""
        happened.append("issued")
        return [Invoice(**row) for row in invoices(count)]

    @server.tool(annotations=ADDS)
    async def pay(cents: int) -> str:
        """Charge the customer's card."""
        if cents < 1:
            raise ToolError("nothing to pay")
        await asyncio.sleep(0.01)
        happened.append("paid")
        return "paid"

    @server.tool(annotations=DESTROYS)
    def void(id: int) -> str:
        """Cancel one invoice for good."""
        happened.append("voided")
        return "voided"

    @server.tool(annotations=DESTROYS)
    def purge(dry_run: bool = False) -> str:
        """Delete every cancelled invoice."""
        happened.append("purged")
        return "purged"

    @server.resource("shop://terms")
    def terms() -> str:
        return "30 days"

    @server.prompt()
    def remind(name: str) -> str:
        return f"Remind {name}"

    return server


if __name__ == "__main__":
    if "--instrumented" in sys.argv:
        from specmeter.instrumentation import setup

        setup("shop")
    shop().run()
