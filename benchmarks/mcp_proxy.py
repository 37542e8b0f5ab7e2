"""The time that `specmeter mcp proxy` adds to a call, beside the same call made directly.

Run with `python -m benchmarks.mcp_proxy`.
"""

import asyncio
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.support import loopback, mcp_shop
from tests.support.server import environment
from tests.support.shell import SPECMETER

ROUTES = {
    "direct": [],
    "proxy": [str(SPECMETER), "mcp", "proxy", "--"],
    "levers": [str(SPECMETER), "mcp", "proxy", "--limit=50", "--select", "--toon", "--"],
}
ROUNDS = {3: 1_000, 4_250: 15}


async def main(variables: dict[str, str]) -> None:
    async with contextlib.AsyncExitStack() as stack:
        clients = {}
        for name, prefix in ROUTES.items():
            command, *arguments = *prefix, *mcp_shop.COMMAND
            server = StdioServerParameters(command=command, args=arguments, env=variables)
            clients[name] = await stack.enter_async_context(Client(server))
        for count, rounds in ROUNDS.items():
            times: dict[str, list[float]] = {name: [] for name in clients}
            for _ in range(rounds):
                for name, client in clients.items():
                    start = time.perf_counter()
                    await client.call_tool("list_invoices", {"count": count})
                    times[name].append((time.perf_counter() - start) * 1000)
            direct = statistics.median(times["direct"])
            for name, each in times.items():
                ms = statistics.median(each)
                print(
                    f"{count:5} rows {name:7}{ms:8.2f} ms {ms - direct:+8.2f} {ms / direct:5.2f}x"
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, loopback.recording() as collector:
        asyncio.run(main(environment(Path(folder), OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)))
