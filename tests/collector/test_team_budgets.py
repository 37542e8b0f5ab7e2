"""Senders on homes of their own, under the budgets of a team's collector."""

import json
import subprocess
import sys

import pytest

from specmeter.instrumentation.budgets.assessment import Work
from specmeter.instrumentation.budgets.rules import Account, Budget
from specmeter.instrumentation.budgets.stores import Ledger
from tests.support import corpus, loopback
from tests.support.budgets import PRICE, call, event, hook_output, spec_folder
from tests.support.git import repository
from tests.support.server import environment, request, serve, wait_for

TOKEN, SEND_TOKEN = "a-token-that-may-read", "a-token-that-may-send"
SETTINGS = PRICE + '[[budget]]\nspec = "SPEC-PAY-*"\nusd = 10\n'


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    (folder / "home").mkdir()
    (folder / "home/specmeter.toml").write_text(SETTINGS)
    tokens = {"SPECMETER_TOKEN": SEND_TOKEN, "SPECMETER_READ_TOKEN": TOKEN}
    with serve(folder, env=tokens) as server:
        yield server


def spend(team, tokens, spec, **resource):
    def total():
        with Ledger(team.home.path) as ledger:
            return ledger.spend(Account("spec", spec, "", "")).tokens

    before = total()
    team.post("traces", call(tokens, spec=spec, **resource).body)
    wait_for(lambda: total() == before + tokens)


def ask(team, body, token=TOKEN):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    return request(f"{team.http_url}/v1/budgets", json.dumps(body), headers)


def test_spend_on_other_machines_stops_this_one(tmp_path, team):
    spec = "SPEC-OWN-001"
    shop = repository(tmp_path / "shop", f"feature/{spec}")
    progress = spec_folder(shop, spec)
    variables = environment(tmp_path, SPECMETER_TOKEN=TOKEN)

    def fire(session):
        payload = event("PreToolUse.Bash", shop, session_id=session)
        return hook_output(variables, team.http_url, payload)

    with loopback.recording() as slack:
        own = f'[[budget]]\nspec = "*"\nusd = 2\n[budgets]\nwebhook = "{slack.url}"\n'
        (shop / "specmeter.toml").write_text(own)
        assert fire("first") == {}
        spend(team, 900, spec, user_name="ann")
        spend(team, 900, spec, user_name="bo")
        assert "90% of its budget ($1.80 of $2.00)" in wait_for(lambda: fire("first"))["stopReason"]
        assert "(90% threshold)" in progress.read_text()
        assert list(wait_for(lambda: fire("second"))) == ["systemMessage"]
        spend(team, 200, spec)
        wait_for(lambda: fire("second"))
        assert "100%" in fire("third")["stopReason"]
        (shop / "specmeter.toml").write_text(own.replace("usd = 2", "usd = 20"))
        assert fire("first") == {}
        assert slack.requests.empty(), "a repository sets no webhook"


def test_a_sender_hears_only_of_its_own_work(team):
    spend(team, 1_000, "SPEC-PAY-001", user_name="cy")
    spend(team, 2_000, "SPEC-PAY-002", user_name="di")
    mine = Budget("user", "*", "", "", "tokens", 9_999)
    work = Work(branch="feature/SPEC-PAY-001", user="cy")
    assert json.loads(ask(team, ["", work, 0, [mine]]).body)[0] == [
        [["spec", "SPEC-PAY-001", "", ""], "usd", 10**10, 10**9, 0, False],
        [["user", "cy", "", ""], "tokens", 9_999, 1_000, 0, False],
    ]
    assert ask(team, ["", Work(), 0, [mine._replace(pattern="di")]]).body == b"[[],true]"
    assert ask(team, ["", work, 0, []], token="wrong").status == 401
    wrong = [{"kind": ""}, {"kind": "team"}, {"limit": 0}, {"per": "week"}, {"limit": "1"}]
    assert {ask(team, ["", work, 0, [mine._replace(**each)]]).status for each in wrong} == {400}
    assert ask(team, {"not": "a question"}).status == 400
    assert ask(team, ["x" * 300_000, work, 0, []]).status == 413


def test_a_token_that_may_only_send_learns_no_amount(team):
    work = Work(branch="SPEC-PAY-004", user="eve", repository="shop")
    probes = [Budget(kind, "*", "", "", "tokens", 5) for kind in ("spec", "user", "repository")]
    heard = []
    for tokens in (1_234, 2_345, 4_000):
        spend(team, tokens, "SPEC-PAY-004", user_name="eve", vcs_repository_name="shop")
        heard.append(json.loads(ask(team, ["", work, 0, probes], SEND_TOKEN).body))
    account = ["spec", "SPEC-PAY-004", "", ""]
    assert heard == [[[[account, "level", 100, level, 0, False]], False] for level in (0, 0, 75)]


def test_the_collectors_budget_stops_a_sender_that_may_not_read(tmp_path, team):
    shop = repository(tmp_path / "shop", "feature/SPEC-PAY-005")
    variables = environment(tmp_path, SPECMETER_TOKEN=SEND_TOKEN)
    payload = event("PreToolUse.Bash", shop)
    assert hook_output(variables, team.http_url, payload) == {}
    spend(team, 9_321, "SPEC-PAY-005", user_name="ann")
    # With an answer that has a budget in it, each event asks again.
    reason = wait_for(lambda: hook_output(variables, team.http_url, payload))["stopReason"]
    assert "SPEC-PAY-005 has reached 90% of its budget" in reason
    assert "$" not in reason


def test_without_reading_a_repositorys_budget_counts_this_machines_spend(tmp_path, team):
    case = "claude-code-all-signals"
    transcript = min(
        (corpus.CORPUS / "transcripts" / case).rglob("*.jsonl"), key=lambda p: len(p.parts)
    )
    shop = repository(tmp_path / "shop", corpus.expected("transcripts", case)["spec_id"])
    (shop / "specmeter.toml").write_text('[[budget]]\nspec = "*"\ntokens = 10\n')
    variables = environment(tmp_path, SPECMETER_TOKEN=SEND_TOKEN)
    payload = event("PreToolUse.Bash", shop, transcript_path=str(transcript))
    stop = wait_for(lambda: hook_output(variables, team.http_url, payload))
    assert "of 10 tokens" in stop["stopReason"]


def test_a_python_agent_stops_on_what_it_has_metered(tmp_path, team):
    program = """if True:
        import sys, time
        from specmeter import instrumentation as meter
        from specmeter.instrumentation.budgets import BudgetExceeded, Guard

        telemetry = meter.setup("job", endpoint=sys.argv[1])
        usage = {"input_tokens": 9000, "output_tokens": 0}
        with meter.spec("SPEC-PAY-003", phase="plan"), meter.agent("writer"):
            guard = Guard()
            guard.check()
            meter.record({"type": "message", "id": "m", "model": "acme-1", "usage": usage})
            telemetry.flush()
            try:
                while True:
                    guard.check("Write chapter 2")
                    time.sleep(0.05)
            except BudgetExceeded as stop:
                print(stop.resume_message)
            Guard().check()
    """
    finished = subprocess.run(
        [sys.executable, "-c", program, team.http_url],
        env=environment(tmp_path, SPECMETER_TOKEN=SEND_TOKEN),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert finished.returncode == 0, finished.stderr
    assert "ultrathink. SPEC-PAY-003 plan entering." in finished.stdout
    assert "Run: Write chapter 2" in finished.stdout
    assert "may use the rest" in finished.stderr
