"""A fresh Claude Code, connected as a user would connect it."""

from collections import Counter

import pytest

from specmeter.warehouse import reader
from tests.support import claude_code, loopback
from tests.support.git import repository
from tests.support.server import environment, serve
from tests.support.shell import SPECMETER, specmeter

pytestmark = claude_code.needs_claude

SCRIPT = {
    "JOB-main": [
        ("Bash", {"command": "ls /CONFIDENTIAL"}),
        claude_code.delegate("manager-develop", "JOB-develop CONFIDENTIAL"),
        claude_code.delegate("manager-docs", "JOB-docs"),
    ],
    "JOB-develop": [("Bash", {"command": "echo CONFIDENTIAL"})],
    "JOB-docs": [],
}
AGENTS = {"JOB-main": "main", "JOB-develop": "manager-develop", "JOB-docs": "manager-docs"}
COLUMNS = {
    "input_tokens": "uncached_input_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "output_tokens": "output_tokens",
}


@pytest.fixture
def shop(tmp_path):
    shop = repository(tmp_path / "shop", "feature/SPEC-AUTH-001")
    claude_code.define_subagent(shop, "manager-develop", isolation="worktree")
    claude_code.define_subagent(shop, "manager-docs")
    return shop


def converse(shop, variables, through=()):
    """Play the script, and return what the API served: tokens by agent and column."""
    served, tokens = [], Counter()
    with loopback.serving(claude_code.messages_api(SCRIPT, served)) as api:
        prompt = "JOB-main CONFIDENTIAL"
        claude_code.run(prompt, cwd=shop, environment=variables, api=api, through=through)
    for marker, usage in served:
        tokens.update({(AGENTS[marker], COLUMNS[kind]): count for kind, count in usage.items()})
    assert {agent for agent, _ in tokens} == set(AGENTS.values())
    return tokens


def metered(server, spec_id):
    server.wait_until_loaded()
    rows = reader.query(server.home, "select * from spec_usage").records()
    assert {row["spec_id"] for row in rows} == {spec_id}
    return Counter({(row["agent"], kind): row[kind] for row in rows for kind in COLUMNS.values()})


def test_usage_lands_under_the_branchs_spec_with_subagents_named(tmp_path, shop):
    with serve(tmp_path, env={"SPECMETER_TOKEN": "a-token-for-this-test"}) as server:
        specmeter(server.env, "setup", "claude-code", "--endpoint", server.http_url)
        served = converse(shop, environment(tmp_path))
        assert metered(server, "SPEC-AUTH-001") == served
        # The same conversation, read from its transcripts, is not counted again.
        assert specmeter(server.env, "import").returncode == 0
        assert metered(server, "SPEC-AUTH-001") == served


def test_a_branch_made_in_mid_turn_splits_the_conversation_there(tmp_path, shop):
    steps = [("Bash", {"command": command}) for command in ("git switch -c SPEC-PAY-002", "true")]
    script = claude_code.messages_api({"JOB": steps}, [])
    with serve(tmp_path) as server, loopback.serving(script) as api:
        specmeter(server.env, "setup", "claude-code", "--endpoint", server.http_url)
        claude_code.run("JOB", cwd=shop, environment=server.env, api=api)
        server.wait_until_loaded()
        calls = reader.query(server.home, "select spec_id from calls order by started_at")
    assert calls.rows == [("SPEC-AUTH-001",), ("SPEC-PAY-002",), ("SPEC-PAY-002",)]


def test_run_beats_the_branch_and_needs_no_setup(tmp_path, shop):
    with serve(tmp_path) as server:
        run = [SPECMETER, "run", "--spec", "PAY-7", "--endpoint", server.http_url, "--"]
        served = converse(shop, server.env, through=run)
        assert metered(server, "PAY-7").total() == served.total()
        # The transcripts bring the subagents' names, and a branch that names another SPEC.
        assert specmeter(server.env, "import").returncode == 0
        assert metered(server, "PAY-7") == served


def test_no_prompt_or_command_reaches_a_teams_collector(tmp_path, shop):
    switches = ["USER_PROMPTS", "TOOL_DETAILS", "TOOL_CONTENT", "RAW_API_BODIES"]
    shell = environment(tmp_path, **{f"OTEL_LOG_{name}": "1" for name in switches})
    with loopback.recording() as team:
        specmeter(shell | {"SPECMETER_TOKEN": "t"}, "setup", "claude-code", "--endpoint", team.url)
        converse(shop, shell)
        sent = b"".join(request.body for request in list(team.requests.queue))
    assert b"api_request" in sent
    assert b"manager-develop" in sent
    assert b"CONFIDENTIAL" not in sent
