"""The library's manual, followed from top to bottom against a real server."""

import subprocess
import sys
import tomllib
from pathlib import Path

from specmeter.cli.demo import stand_in
from specmeter.cli.demo.provider import Provider, Reply
from specmeter.instrumentation.diet import limits
from specmeter.warehouse import reader, settings
from tests.support import claude_code, git, server
from tests.support.pages import ROOT, blocks

PAGE = ROOT / "instrumentation" / "README.md"
ROUTING, DIET = blocks(PAGE, "toml")


def test_the_examples_run_and_every_call_is_counted_once(tmp_path):
    shop = git.repository(tmp_path / "shop", "main")
    claude_code.define_subagent(shop, "reviewer", model="opus")
    (shop / "specmeter.toml").write_text(ROUTING)
    for block in blocks(PAGE, "python"):
        name = "server.py" if block.startswith("# server.py") else "agent.py"
        with (shop / name).open("a") as file:
            file.write(block)
    lines = "".join(blocks(PAGE, "sh")).splitlines()
    provider = Provider("manual", clock=lambda: 10 * len(provider.ledger))

    with (
        server.serve(tmp_path) as running,
        stand_in.serving(provider, lambda _: Reply([{"type": "text", "text": "Hi"}], 400)) as api,
    ):
        variables = running.env | {
            "PATH": f"{Path(sys.executable).parent}:{running.env['PATH']}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": running.http_url,
            "ANTHROPIC_BASE_URL": api,
            "ANTHROPIC_API_KEY": "none",
        }

        def run(line):
            done = subprocess.run(
                line, shell=True, cwd=shop, env=variables, input="", capture_output=True, text=True
            )
            assert (done.returncode, done.stderr) == (0, ""), line
            return done.stdout

        assert "Write Disputes" in run("python agent.py")
        running.wait_until_loaded()
        printed = "".join(run(line) for line in lines if not line.startswith("pip install"))
        running.wait_until_loaded()
        metered = reader.query(running.home, "select cost_usd from calls").rows
        (query,) = blocks(PAGE, "sql")
        saved = {row["tool"]: row for row in reader.query(running.home, query).records()}

    assert sorted(cost for (cost,) in metered) == sorted(e.cost_usd for e in provider.ledger)
    assert len(metered) == 11
    for expected in ("SPEC-AUTH-001", "+ model: sonnet", "No drift.", "--limit 50", "tools match"):
        assert expected in printed
    assert saved["diet"]["saved_tokens"] > 0


def test_the_settings_are_valid_and_the_diets_are_the_defaults(home):
    home.settings.write_text(ROUTING + DIET)
    assert limits.parse(settings.load(home).diet) == limits.Limits(commands=[])


def test_the_library_alone_is_the_same_release():
    whole, alone = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, PAGE.parent)
    )
    assert alone["version"] == whole["version"]
    needed = {*alone["dependencies"], *alone["optional-dependencies"]["mcp"]}
    assert needed <= set(whole["dependencies"])
