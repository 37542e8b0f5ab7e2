"""How far a real Claude Code gets past a budget's 90%, against a scripted API on loopback.

Run with `SPECMETER_TEST_CLAUDE=... python -m benchmarks.overshoot`. Tools take no time, which is
the worst case. The first call crosses the threshold; each call after it is overshoot.
"""

import contextlib
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support import claude_code, loopback
from tests.support.git import repository
from tests.support.server import environment, serve
from tests.support.shell import specmeter

ROUNDS = 3
CALL_SECONDS = (0.0, 1.0, 3.0)
SCRIPT = {"JOB": [("Bash", {"command": "true"})] * 200}
# The scripted API's first call uses 1,380 tokens.
BUDGET = '[[budget]]\nspec = "*"\ntokens = 1500\n'


@contextlib.contextmanager
def collector(folder: Path, kind: str) -> Iterator[str]:
    if kind == "no server":
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            yield f"http://127.0.0.1:{closed.getsockname()[1]}"
    else:
        (folder / "team").mkdir()
        with serve(folder / "team" if kind == "a team's collector" else folder) as server:
            yield server.http_url


def further_calls(kind: str, call_seconds: float) -> tuple[int, float]:
    """The calls after the first, and the seconds from its end to the last one's."""
    served: list[object] = []
    ends: list[float] = []

    class Api(claude_code.messages_api(SCRIPT, served)):
        def do_POST(self) -> None:
            time.sleep(call_seconds)
            super().do_POST()
            ends.append(time.monotonic())

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        shop, variables = repository(folder / "shop", "feature/SPEC-A-001"), environment(folder)
        (shop / "specmeter.toml").write_text(BUDGET)
        with collector(folder, kind) as endpoint, loopback.serving(Api) as api:
            specmeter(variables, "setup", "claude-code", "--endpoint", endpoint)
            result = claude_code.run("JOB", cwd=shop, environment=variables, api=api)
        time.sleep(3 * (kind == "no server"))  # The last import ends before its home is removed.
    assert result["terminal_reason"] == "hook_stopped"
    return len(served) - 1, ends[-1] - ends[0]


def main() -> None:
    for kind in ("a local server", "no server", "a team's collector"):
        for call_seconds in CALL_SECONDS:
            calls, seconds = zip(
                *(further_calls(kind, call_seconds) for _ in range(ROUNDS)), strict=True
            )
            print(f"{kind}, calls of {call_seconds} s: {max(calls)} more, in {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
