"""How long an agent waits for `specmeter hook`, as a multiple of a bare Python start.

Run with `python -m benchmarks.hook`. The home has 5,000 SPECs, and both it and the repository
have budgets.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from specmeter.warehouse.home import Home
from tests.support import loopback
from tests.support.budgets import PRICE, call, event
from tests.support.git import repository
from tests.support.server import environment
from tests.support.shell import SPECMETER
from tests.support.warehouse import opened

ROUNDS = 30
SPECS = 5_000
EVENTS = ("PreToolUse.Bash", "PostToolUse.Bash", "UserPromptSubmit", "statusLine.after-call")
HOME = PRICE + '[[budget]]\nper = "month"\nusd = 100000\n[diet]\nhook = true\n'
REPOSITORY = "[specs]\npatterns = ['PAY-\\d+']\n[[budget]]\nspec = 'PAY-*'\nusd = 10\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as name, loopback.recording() as collector:
        shop, variables = repository(Path(name, "shop"), "fix/PAY-1"), environment(Path(name))
        (shop / "specmeter.toml").write_text(REPOSITORY)
        with opened(Home(Path(name, "home"))) as warehouse:
            warehouse.configure(HOME)
            warehouse.load(*(call(1_000, spec=f"PAY-{number}") for number in range(SPECS)))

        def seconds(command: list[str], stdin: bytes) -> float:
            start = time.perf_counter()
            subprocess.run(command, input=stdin, env=variables, capture_output=True, check=True)
            return time.perf_counter() - start

        for kind in EVENTS:
            verb = "statusline" if kind.startswith("statusLine") else "hook"
            stdin, ratios = json.dumps(event(kind, shop)).encode(), []
            for _ in range(ROUNDS):
                baseline = seconds([sys.executable, "-c", ""], stdin)
                own = seconds([SPECMETER, verb, "--endpoint", collector.url], stdin)
                ratios.append(own / baseline)
                time.sleep(0.1)  # Its detached process would slow the next baseline.
            print(f"{kind}: {statistics.median(ratios):.1f} times a bare Python start")


if __name__ == "__main__":
    main()
