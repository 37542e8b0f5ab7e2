"""Estimated tokens before and after each lever, as the official client sees them.

Run with `python -m benchmarks.mcp_savings`. The data is simulated. With
$SPECMETER_TEST_MCP_SERVER set to `mcp-server-memory`, that server is measured too.
"""

import json
import os
import tempfile
from pathlib import Path

from specmeter.instrumentation.mcp_economy import menu, results, survey
from specmeter.instrumentation.mcp_economy.upstream import Target
from tests.support import loopback, mcp_shop
from tests.support.server import environment
from tests.support.shell import SPECMETER

ROWS = 500
LEVERS = [
    [],
    ["--limit=50"],
    ["--select"],
    ["--toon"],
    ["--group"],
    ["--group", "--toon"],
    ["--limit=50", "--select", "--toon"],
]


def measure(server: list[str], tool: str, arguments: dict[str, int], field: str) -> None:
    print(f"\n{tool}, {ROWS} rows; --select asks for {field}")
    before: tuple[int, ...] = ()
    for levers in LEVERS:
        given = arguments | ({"_select": [field]} if "--select" in levers else {})
        call = ("read_actions", given | {"action": tool}) if "--group" in levers else (tool, given)
        target = Target([str(SPECMETER), "mcp", "proxy", *levers, "--", *server])
        found = survey.take(target, survey.LEGACY, [call], connections=1)
        now = menu.tokens(*found.tools), sum(results.block_tokens(found.results[0][1]))
        before = before or now
        listed, result = (f"{n:7,} {n / was - 1:+7.1%}" for n, was in zip(now, before, strict=True))
        print(f"{' '.join(levers):28} tool list {listed}   result {result}")


if __name__ == "__main__":
    memory = os.environ.get("SPECMETER_TEST_MCP_SERVER")
    with tempfile.TemporaryDirectory() as folder, loopback.recording() as collector:
        graph = Path(folder, "memory.jsonl")
        person = {"type": "entity", "entityType": "person", "observations": ["Joined in 2026"]}
        graph.write_text("\n".join(json.dumps(person | {"name": f"p{n}"}) for n in range(ROWS)))
        variables = environment(
            Path(folder), OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, MEMORY_FILE_PATH=str(graph)
        )
        os.environ.clear()
        os.environ.update(variables)
        measure(mcp_shop.COMMAND, "list_invoices", {"count": ROWS}, "amount_cents")
        if memory:
            measure([memory], "read_graph", {}, "name")
