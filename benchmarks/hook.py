"""How long an agent waits for `specmeter hook`, as a multiple of a bare Python start.

Run with `python -m benchmarks.hook`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import loopback
from tests.support.git import repository
from tests.support.server import environment
from tests.support.shell import SPECMETER

ROUNDS = 30
TOOL = {"tool_name": "Bash", "tool_input": {"command": "pytest"}}


def main() -> None:
    with tempfile.TemporaryDirectory() as name, loopback.recording() as collector:
        shop, variables = repository(Path(name, "shop"), "fix/PAY-1"), environment(Path(name))
        (shop / "specmeter.toml").write_text("[specs]\npatterns = ['PAY-\\d+']\n")

        def seconds(command: list[str], event: str) -> float:
            fields = {"hook_event_name": event, "session_id": "s", "cwd": str(shop)}
            stdin = json.dumps(fields | (TOOL if event == "PostToolUse" else {}))
            start = time.perf_counter()
            subprocess.run(command, input=stdin.encode(), env=variables, capture_output=True)
            return time.perf_counter() - start

        bare, hook = [sys.executable, "-c", ""], [SPECMETER, "hook", "--endpoint", collector.url]
        for event in ("PostToolUse", "UserPromptSubmit"):
            ratios = []
            for _ in range(ROUNDS):
                baseline = seconds(bare, event)
                ratios.append(seconds(hook, event) / baseline)
                if event == "UserPromptSubmit":
                    collector.requests.get(timeout=10)
            print(f"{event}: {statistics.median(ratios):.1f} times a bare Python start")


if __name__ == "__main__":
    main()
