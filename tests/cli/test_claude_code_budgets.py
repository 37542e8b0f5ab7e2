"""A fresh Claude Code under a budget."""

import socket

import pytest

from specmeter.instrumentation.budgets.rules import Account
from specmeter.instrumentation.budgets.stores import Ledger
from specmeter.warehouse.home import Home
from tests.support import claude_code, loopback
from tests.support.budgets import SPEC, call, spec_folder
from tests.support.git import repository
from tests.support.server import environment, serve, wait_for
from tests.support.shell import specmeter

pytestmark = claude_code.needs_claude

TOUCH = ("Bash", {"command": "touch ran"})


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", f"feature/{SPEC}")


def limit(shop, tokens):
    (shop / "specmeter.toml").write_text(f'[[budget]]\nspec = "SPEC-PAY-*"\ntokens = {tokens}\n')


def loaded(home):
    with Ledger(home.path) as ledger:
        return ledger.spend(Account("spec", SPEC, "", "")).tokens


def converse(shop, variables, script, before_call=lambda number: None):
    """Claude Code's result, and the number of calls that it made."""
    served = []

    class Api(claude_code.messages_api(script, served)):
        def do_POST(self):
            before_call(len(served) + 1)
            super().do_POST()

    with loopback.serving(Api) as api:
        through = ["sh", "-c", '"$@" 2>../stderr', "sh"]
        result = claude_code.run(
            "JOB-main", cwd=shop, environment=variables, api=api, through=through
        )
    return result, len(served)


@pytest.mark.parametrize("is_served", [True, False])
def test_it_stops_at_90_percent_on_its_own_spend(tmp_path, shop, is_served):
    progress, home = spec_folder(shop), Home(tmp_path / "home")
    limit(shop, 1_500)  # The scripted API's first call uses 1,380 tokens.
    # The first tool ends while nothing is loaded; the second call takes until the first is.
    script = {"JOB-main": [("Bash", {"command": "true"}), TOUCH]}

    def stopped(endpoint):
        specmeter(environment(tmp_path), "setup", "claude-code", "--endpoint", endpoint)
        return converse(
            shop, environment(tmp_path), script, lambda n: n > 1 and wait_for(lambda: loaded(home))
        )

    if is_served:
        with serve(tmp_path) as server:
            result, calls = stopped(server.http_url)
    else:
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            result, calls = stopped(f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert (result["terminal_reason"], calls <= 2) == ("hook_stopped", True)
    assert not (shop / "ran").exists()
    assert "(90% threshold)" in progress.read_text()
    assert f"Run: /moai run {SPEC}" in (tmp_path / "stderr").read_text()
    assert f"source_session_id: {result['session_id']}" in progress.read_text()


def test_a_subagents_stop_ends_the_conversation_and_a_new_one_gets_the_rest(tmp_path, shop):
    claude_code.define_subagent(shop, "worker")
    limit(shop, 1_000_000)
    script = {"JOB-main": [claude_code.delegate("worker", "JOB-sub"), TOUCH], "JOB-sub": [TOUCH]}
    with serve(tmp_path) as server:
        specmeter(server.env, "setup", "claude-code", "--endpoint", server.http_url)

        def spend(tokens):
            before = loaded(server.home)
            server.post("traces", call(tokens).body)
            wait_for(lambda: loaded(server.home) >= before + tokens)

        result, calls = converse(shop, server.env, script, lambda n: n == 2 and spend(900_000))
        assert (result["terminal_reason"], calls) == ("hook_stopped", 2)
        assert not (shop / "ran").exists()

        result, calls = converse(shop, server.env, {"JOB-main": [TOUCH]})
        assert (result["terminal_reason"], calls) == ("completed", 2)
        assert (shop / "ran").exists()

        spend(100_000)
        result, calls = converse(shop, server.env, {"JOB-main": [TOUCH]})
        assert calls == 0
        assert "Copy from here" in result["result"]
