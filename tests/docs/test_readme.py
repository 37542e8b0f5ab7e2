"""The README's commands on a user's own work, and its Python, against a real server."""

import shlex
import shutil
import subprocess
import sys

from specmeter.cli.demo import stand_in
from specmeter.cli.demo.provider import Provider, Reply
from specmeter.warehouse import reader
from tests.support import corpus, server
from tests.support.pages import ROOT, blocks
from tests.support.shell import specmeter

PAGE = ROOT / "README.md"
GIVEN = """
import anthropic
client, messages = anthropic.Anthropic(), [{"role": "user", "content": "Hi"}]
"""


def test_the_commands_run_on_a_history(tmp_path):
    history = corpus.CORPUS / "transcripts/claude-code-all-signals"
    shutil.copytree(history, tmp_path / "user/.claude")
    lines = [shlex.split(line, comments=True) for line in "".join(blocks(PAGE, "bash")).split("\n")]
    commands = [words[1:] for words in lines if words[:1] == ["specmeter"]]

    printed = ""
    with server.serve(tmp_path) as running:
        for words in commands:
            if words[0] != "serve":
                more = ["--endpoint", running.http_url] if words[0] == "setup" else []
                done = specmeter(running.env, *words, *more)
                assert done.returncode == 0, (words, done.stderr)
                printed += done.stdout

    assert "cost_usd" in printed
    assert running.http_url in (tmp_path / "user/.claude/settings.json").read_text()


def test_the_python_names_the_work(tmp_path):
    (example,) = blocks(PAGE, "python")
    provider = Provider("readme", clock=lambda: 0)

    with (
        server.serve(tmp_path) as running,
        stand_in.serving(provider, lambda _: Reply([{"type": "text", "text": "Hi"}], 400)) as api,
    ):
        variables = running.env | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": running.http_url,
            "ANTHROPIC_BASE_URL": api,
            "ANTHROPIC_API_KEY": "none",
        }
        subprocess.run([sys.executable, "-c", GIVEN + example], env=variables, check=True)

    (served,) = provider.ledger
    metered = reader.query(running.home, "select spec_id, agent, cost_usd from calls").rows
    assert metered == [("SPEC-AUTH-001", "reviewer", served.cost_usd)]
