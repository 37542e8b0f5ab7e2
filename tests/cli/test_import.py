import gzip
import json
import os
import pty
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
from click.testing import CliRunner

from specmeter.cli.group import specmeter
from specmeter.collector import forwarding, loader, transcripts
from specmeter.instrumentation import names
from specmeter.warehouse import inbox, reader
from specmeter.warehouse.errors import SpecmeterError
from tests.support import loopback, server
from tests.support.transcripts import CORPUS, answer, events, write

AGENTS = {
    "claude-code-all-signals": ".claude",
    "codex-all-signals": ".codex",
    "gemini-cli-traces-resume": ".gemini",
}
CODEX = CORPUS / "codex-all-signals"
OTLP = server.CORPUS / "anthropic-sdk"


@pytest.fixture
def run(home, tmp_path):
    def run(*arguments, **extra):
        env = dict.fromkeys(os.environ) | server.environment(tmp_path, home, **extra)
        arguments = ["import", *map(str, arguments)]
        return CliRunner().invoke(specmeter, arguments, env=env, catch_exceptions=False)

    return run


def output_tokens(home):
    return reader.query(home, "select sum(output_tokens) from usage").rows[0][0]


def true_output_tokens(*folders):
    runs = (json.loads((folder / "expected.json").read_text()) for folder in folders)
    return sum(call["output_tokens"] for run in runs for call in run["calls"])


def replying(*statuses, body=b""):
    """A server that answers with `statuses` in turn, and then with the last for good."""
    left = list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(left.pop(0) if len(left) > 1 else left[0])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return loopback.serving(Handler)


def test_finds_all_three_agents_and_keeps_what_they_delete(run, home, tmp_path):
    for case, folder in AGENTS.items():
        shutil.copytree(CORPUS / case, tmp_path / "user" / folder)
    truth = true_output_tokens(*(CORPUS / case for case in AGENTS))
    assert run().output == (
        "Read 4 Claude Code transcripts, 1 Codex transcript, 1 Gemini CLI transcript (0.1 MB).\n"
        "See the result with `specmeter report`.\n"
    )
    assert output_tokens(home) == truth
    assert run().output.startswith("Nothing is new.\nSkipped 6 unchanged files.\n")

    (tmp_path / "user/.codex/sessions").rename(tmp_path / "user/.codex/archived_sessions")
    shutil.rmtree(tmp_path / "user/.claude")
    assert run("--again").output.startswith("Read 1 Codex transcript, 1 Gemini CLI transcript")
    assert output_tokens(home) == truth


def test_a_rollout_that_is_archived_along_with_its_worktree_counts_once(run, home, tmp_path):
    case, worktree = CORPUS / "codex-0.131-replay", tmp_path / "feature"
    worktree.mkdir()
    (worktree / ".git").write_text(f"gitdir: {tmp_path}/shop/.git/worktrees/feature")
    sessions = tmp_path / "user/.codex/sessions"
    sessions.mkdir(parents=True)
    for path in case.rglob("*.jsonl"):
        (sessions / path.name).write_text(path.read_text().replace("/home/dev/shop", str(worktree)))
    run()
    assert reader.query(home, "select distinct repository from calls").rows == [("shop",)]

    shutil.rmtree(worktree)
    sessions.rename(sessions.with_name("archived_sessions"))
    assert run().output.startswith("Read 2 Codex transcripts")
    assert output_tokens(home) == true_output_tokens(case)


def test_honours_the_agents_own_variables(run, tmp_path):
    for case, folder in AGENTS.items():
        shutil.copytree(CORPUS / case, tmp_path / "moved" / folder)
    moved = {
        "CLAUDE_CONFIG_DIR": f"{tmp_path}/moved/.claude",
        "CODEX_HOME": f"{tmp_path}/moved/.codex",
        "GEMINI_CLI_HOME": f"{tmp_path}/moved",
    }
    assert f"Found no transcripts in:\n  {tmp_path}/user/.claude/projects\n" in run().output
    with loopback.recording() as collector:
        result = run("--to", collector.url, **moved)
    assert result.output.startswith("Read 4 Claude Code transcripts, 1 Codex transcript, 1 Gemini")


def test_recognises_transcripts_and_otlp_at_any_depth(run, home, tmp_path):
    shutil.copytree(CODEX, tmp_path / "mixed/a/b")
    shutil.copytree(OTLP, tmp_path / "mixed/c")
    result = run(tmp_path / "mixed")
    assert "Read 1 Codex transcript, 3 OTLP files" in result.output
    assert "Skipped 2 other files." in result.output
    assert output_tokens(home) == true_output_tokens(CODEX, OTLP)
    assert "Skipped 4 unchanged files and 2 other files." in run(tmp_path / "mixed").output


def test_a_path_with_nothing_known_fails_each_time_and_the_others_load(run, home, tmp_path):
    notes = write(tmp_path / "notes/list.jsonl", [{"buy": "milk"}]).parent
    for _ in range(2):
        result = run(notes, CODEX)
        assert result.exit_code == 1
        assert f"Error: {notes} holds no transcript" in result.output
    assert output_tokens(home) == true_output_tokens(CODEX)


def test_tells_of_damaged_and_half_written_lines(run, home, tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(f'{json.dumps(answer(1, "m1"))}\noops\n{json.dumps(answer(2, "m2"))}\n{{"ty')
    result = run(path)
    assert result.exit_code == 0
    assert "Left 1 half-written line for the next import." in result.stdout
    assert (
        result.stderr == f"Could not read 1 line; the first in each file:\n  {path}:2: not JSON\n"
    )
    assert output_tokens(home) == 20


def test_the_inbox_is_emptied_along_the_way(run, home, monkeypatch):
    waiting, drain = [], loader.drain
    monkeypatch.setattr(transcripts, "INBOX_BYTES", 1)
    monkeypatch.setattr(
        loader, "drain", lambda home: (waiting.append(len(inbox.waiting(home))), drain(home))
    )
    run(CODEX, OTLP)
    assert waiting == [1, 1]


def test_shows_progress_on_a_terminal(home, tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "specmeter.cli", "import", CODEX]
    subprocess.run(command, env=server.environment(tmp_path, home), stderr=terminal, check=True)
    shown = os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
    assert b"Importing" in shown
    assert b"100%" in shown


def test_sends_to_a_real_collector_that_wants_a_token(run, home, tmp_path):
    case = CORPUS / "claude-code-interactive"
    with server.serve(tmp_path / "team", env={"SPECMETER_TOKEN": "secret"}) as team:
        refused = run(case, "--to", team.http_url)
        assert (refused.exit_code, "set $SPECMETER_TOKEN" in refused.output) == (1, True)
        assert run(case, "--to", team.http_url, SPECMETER_TOKEN="secret").exit_code == 0
        team.wait_until_loaded()
        assert output_tokens(team.home) == true_output_tokens(case)
    assert not home.warehouse.exists()
    assert not inbox.waiting(home)


def test_each_destination_gets_each_row_once(run):
    with loopback.recording() as first, loopback.recording() as second:
        for url in (first.url, f"{first.url}/", second.url):
            assert run(CODEX, "--to", url).exit_code == 0
    for collector in (first, second):
        (sent,) = collector.requests.queue
        request = inbox.Request("logs", gzip.decompress(sent.body))
        assert (sent.path, len(events([request], names.CALL_EVENT))) == ("/v1/logs", 3)


def test_otlp_files_are_never_sent(run):
    with loopback.recording() as collector:
        result = run(OTLP, "--to", collector.url)
    assert result.exit_code == 1
    assert "--to sends only transcripts" in result.output
    assert collector.requests.empty()


def test_a_busy_collector_is_tried_again_and_nothing_is_lost_when_it_stays_so(run, monkeypatch):
    monkeypatch.setattr(forwarding, "PAUSES_SECONDS", (0, 0))
    with replying(503, 503, 503, 429, 200) as url:
        assert "answered 503 Service Unavailable" in run(CODEX, "--to", url).output
        assert run(CODEX, "--to", url).output.startswith("Read 1 Codex transcript")


def test_a_web_page_is_not_taken_for_a_collector(run):
    with replying(200, body=b"<html>Log in</html>") as url:
        assert "not as an OTLP/HTTP collector" in run(CODEX, "--to", url).output


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1", "ftp://127.0.0.1", "http://[bad", "http://a%20b", "http://127.0.0.999"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(SpecmeterError, match="--to takes a plain URL"):
        forwarding.Collector(url)
