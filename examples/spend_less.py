"""What one job costs as routing, the verify diet and stagger-spawn are turned on in turn.

    python examples/spend_less.py

A lead has six testers each run a noisy test suite three times, then has the result written up.
The provider is simulated, so this needs no key. The three levers and the meter are the real ones.
"""

import asyncio
import functools
import subprocess
import sys
import time
from dataclasses import dataclass

from specmeter.cli import output
from specmeter.cli.demo import stage
from specmeter.cli.demo.clock import SimulatedLoop
from specmeter.cli.demo.provider import CHARACTERS_PER_TOKEN, Provider, Reply
from specmeter.instrumentation import agent, record, routing, setup, spec
from specmeter.instrumentation.diet import command as diet
from specmeter.instrumentation.stagger import stagger
from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

SETTINGS = """
[routing]
profile = "low"
aliases = { opus = "claude-opus-5", sonnet = "claude-sonnet-5" }  # What the simulator serves.
"""
LEADS_MODEL = "claude-opus-5"
INSTRUCTION_TOKENS = 20_000
TESTERS, TEST_RUNS = 6, 3
TESTS = [sys.executable, "-c", "for n in range(600): print(f'tests/test_pay.py::test_{n} PASSED')"]
STEPS = {
    "before": set(),
    "+ routing": {"routing"},
    "+ diet": {"routing", "diet"},
    "+ stagger-spawn": {"routing", "diet", "stagger"},
}


@dataclass
class Job:
    levers: set[str]
    provider: Provider
    home: Home

    async def lead(self) -> None:
        with agent("main"):
            history = ["Verify the payment flow."]
            await self.think("main", history)
            testers = [functools.partial(self.test, number) for number in range(TESTERS)]
            if "stagger" in self.levers:
                reports = await stagger(testers)
            else:
                reports = await asyncio.gather(*(tester() for tester in testers))
            with agent("manager-docs"):
                history.append(await self.think("manager-docs", ["\n".join(reports)]))
            await self.think("main", history)

    async def test(self, number: int) -> str:
        with agent("e2e-tester"):
            history = [f"Test part {number}."]
            for _ in range(TEST_RUNS):
                await self.think("e2e-tester", history)
                if "diet" in self.levers:
                    history.append(diet.run(TESTS, cwd=self.home.path).summary)
                else:
                    history.append(subprocess.check_output(TESTS, text=True))
            return await self.think("e2e-tester", history)

    async def think(self, name: str, history: list[str]) -> str:
        """One model call, whose answer joins the history."""
        model = LEADS_MODEL
        if "routing" in self.levers:
            model = routing.load(None, home=self.home.path).resolve(name).model_id or model
        await record(self.create)(
            model=model,
            system=name.ljust(INSTRUCTION_TOKENS * CHARACTERS_PER_TOKEN),
            messages=[
                {"role": ("user", "assistant")[turn % 2], "content": text}
                for turn, text in enumerate(history)
            ],
            cache_control={"type": "ephemeral"},
        )
        history.append("Simulated answer.".ljust(400 * CHARACTERS_PER_TOKEN))
        return history[-1]

    async def create(self, **request: object) -> dict[str, object]:
        response = self.provider.messages(request, Reply([], output_tokens=400))
        await asyncio.sleep(self.provider.ledger[-1].seconds)
        return response


def main(output_format: str = "table") -> None:
    loop = SimulatedLoop(time.time() - 600)
    # Each step has an account, and so a cache, of its own.
    providers = {step: Provider(f"step{number}", loop.now) for number, step in enumerate(STEPS)}
    with stage.new_home(None) as home:
        home.settings.write_text(SETTINGS)
        with stage.serving(home, dashboard_port=None) as server:
            with setup("spend-less", endpoint=server.http_url, clock=loop.now_ns):
                for step, levers in STEPS.items():
                    with spec(step):
                        loop.run_until_complete(Job(levers, providers[step], home).lead())
            stage.wait_until_loaded(home)
        metered = reader.query(
            home,
            """
            select spec_id, sum(cache_write_tokens), sum(cache_read_tokens), sum(cost_usd)
            from calls group by spec_id order by min(started_at)
            """,
        ).rows
    loop.close()

    before = metered[0][-1]
    columns = ["step", "cache_write", "cache_read", "metered_usd", "billed_usd", "saved_ratio"]
    rows = [
        [
            step,
            *tokens,
            cost,
            sum(e.cost_usd for e in providers[step].ledger),
            float(1 - cost / before),
        ]
        for step, *tokens, cost in metered
    ]
    output.show(Rows(columns, rows), output_format)


if __name__ == "__main__":
    main(*sys.argv[1:])
