"""An agent on the real `anthropic` and `mcp` SDKs. The model is simulated, so no key is needed.

specmeter serve                       # in another terminal
python examples/review_agent.py
specmeter report --by spec,agent
"""

import asyncio
import os
import sys
from pathlib import Path

from anthropic import AsyncAnthropic
from mcp import Client, StdioServerParameters

from specmeter.cli.demo import stand_in
from specmeter.cli.demo.provider import Provider, Reply
from specmeter.instrumentation import agent, mcp_client, record, setup, spec

SPEC_ID = "SPEC-AUTH-001"
SYSTEM = "You review requirements. Name whatever they leave open.\n" * 150
SERVER = StdioServerParameters(
    command=sys.executable,
    args=[str(Path(__file__).with_name("spec_server.py"))],
    # The mcp SDK starts a server with a bare environment, so say where telemetry goes.
    env={k: v for k, v in os.environ.items() if k.startswith(("OTEL_", "SPECMETER_TOKEN"))},
)


@agent("reviewer")
async def review(claude, specs):
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in (await specs.list_tools()).tools
    ]
    messages = [{"role": "user", "content": f"Review {SPEC_ID}."}]
    while True:
        async with record(claude.messages.stream)(
            model="claude-sonnet-5",
            max_tokens=1024,
            system=SYSTEM,
            tools=tools,
            messages=messages,
            cache_control={"type": "ephemeral"},
        ) as stream:
            reply = await stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = []
        for use in (block for block in reply.content if block.type == "tool_use"):
            text = (await specs.call_tool(use.name, use.input)).content[0].text
            results.append({"type": "tool_result", "tool_use_id": use.id, "content": text})
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]


async def main(base_url):
    setup("review-agent")
    async with (
        AsyncAnthropic(base_url=base_url, api_key="none") as claude,
        mcp_client(Client(SERVER)) as specs,
    ):
        with spec(SPEC_ID):
            print(await review(claude, specs))


def script(request):
    """What the simulated model says: it reads the SPEC, then answers."""
    if len(request["messages"]) == 1:
        use = {
            "type": "tool_use",
            "id": "use_1",
            "name": "read_spec",
            "input": {"spec_id": SPEC_ID},
        }
        return Reply([use], output_tokens=60)
    return Reply([{"type": "text", "text": "Nothing says who may unlock an account."}], 400)


if __name__ == "__main__":
    # The stand-in answers at once, so its clock skips ahead for the cache to be written.
    provider = Provider(os.urandom(4).hex(), clock=lambda: 10 * len(provider.ledger))
    with stand_in.serving(provider, script) as url:
        asyncio.run(main(url))
    cost = sum(entry.cost_usd for entry in provider.ledger)
    print(f"The simulated provider billed {len(provider.ledger)} calls: ${cost.normalize():f}")
