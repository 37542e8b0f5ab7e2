import json

import pytest
from click.testing import CliRunner

from specmeter.cli.group import specmeter as group
from specmeter.instrumentation import names
from tests.support import claude_code, loopback
from tests.support.git import repository
from tests.support.server import environment
from tests.support.shell import specmeter
from tests.support.telemetry import span, usage


@pytest.fixture
def shop(tmp_path, home, monkeypatch):
    shop = repository(tmp_path / "shop", "main")
    claude_code.define_subagent(shop, "manager-git", model="opus")
    claude_code.define_subagent(shop, "reviewer", model="haiku")
    monkeypatch.setenv("SPECMETER_HOME", str(home.path))
    monkeypatch.chdir(shop)
    return shop


def route(*arguments):
    return CliRunner().invoke(group, ["route", *arguments], catch_exceptions=False)


def files(shop):
    return {path.name: path.read_text() for path in (shop / ".claude/agents").iterdir()}


def test_a_cell_is_resolved(shop):
    assert route("manager-develop", "--profile=low", "--format=csv").stdout.splitlines() == [
        "agent,profile,model,effort,source",
        "manager-develop,low,opus,low,preset moai",
    ]
    cells = json.loads(route("--tier=m", "--format=json").stdout)
    assert [cell["effort"] for cell in cells] == ["medium", "medium", "low", "low"]
    refused = route("--tier=XL", "--phase=run")
    assert refused.exit_code == 1
    assert "not one of S, M, L" in refused.stderr


def test_apply_shows_the_change_and_makes_it_once(shop):
    before = files(shop)
    change = "manager-git.md:\n  - model: opus\n  + model: sonnet\n  + effort: low\n"
    assert change in route("--apply", "--dry-run").stdout
    assert files(shop) == before
    assert f"{change}Updated 1 agent file." in route("--apply").stdout
    routed = before["manager-git.md"].replace("model: opus", "model: sonnet\neffort: low")
    assert files(shop) == before | {"manager-git.md": routed}
    assert "Updated 0 agent files." in route("--apply").stdout


def test_apply_names_the_presets_missing_agents_only_where_it_is_in_use(shop):
    (shop / "specmeter.toml").write_text(
        '[routing.agents]\nreviewer = { model = "opus" }\ntypo = { model = "opus" }\n'
    )
    assert "Explore, typo." in route("--apply").stdout
    (shop / ".claude/agents/manager-git.md").unlink()
    assert "No agent file for: typo." in route("--apply").stdout


def test_apply_writes_nothing_outside_the_repository_or_beside_a_read_only_file(shop, tmp_path):
    shared = tmp_path / "shared.md"
    shared.write_text("---\nname: manager-docs\n---\n")
    (shop / ".claude/agents/docs.md").symlink_to(shared)
    claude_code.define_subagent(shop, "manager-spec")
    (shop / ".claude/agents/manager-spec.md").chmod(0o444)
    before = files(shop)
    assert "manager-spec.md is read-only" in route("--apply").stderr
    assert files(shop) == before
    (shop / ".claude/agents/manager-spec.md").chmod(0o644)
    assert "docs.md links outside" in route("--apply").stdout
    assert shared.read_text() == before["docs.md"]


def test_check_fails_on_drift(shop, warehouse):
    assert route("--check").stdout == "There are no calls to compare.\n"
    call = usage(1_000_000, 0, model="claude-opus-5") | {names.AGENT_NAME: "manager-git"}
    warehouse.load(span("call", call))
    checked = route("--check")
    assert checked.exit_code == 1
    assert "$3.00 more" in checked.stdout
    for narrower in ("--since=2027-01-01", "--until=2001-01-01", "--model=gpt*", "--team=a", "x"):
        assert route("--check", narrower).exit_code == 0
    assert (
        route("--check", "--agent=manager-*", "--model=claude*", "--tz=Asia/Tokyo").exit_code == 1
    )


@claude_code.needs_claude
def test_claude_code_drifts_until_the_routing_is_applied(shop, tmp_path):
    script = {"JOB": [claude_code.delegate("manager-git", "COMMIT")], "COMMIT": []}

    def observed(folder):
        variables = environment(folder)
        with loopback.serving(claude_code.messages_api(script, [])) as api:
            claude_code.run("JOB", cwd=shop, environment=variables, api=api)
        specmeter(variables, "import")
        checked = specmeter(variables, "route", "manager-git", "--check", "--format=json")
        (row,) = json.loads(checked.stdout)
        return checked.returncode, row["drift"], row["effort"]

    assert observed(tmp_path / "before")[:2] == (1, "model")
    route("--apply")
    assert observed(tmp_path / "after") == (0, "none", "low")
