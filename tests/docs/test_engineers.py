"""The engineers' guide, followed from top to bottom on simulated transcripts."""

import json
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from specmeter.warehouse import settings
from tests.support import server, transcripts
from tests.support.git import repository
from tests.support.pages import DOCS, blocks
from tests.support.shell import SPECMETER

PAGE = DOCS / "engineers.md"
TEAM = "https://specmeter.example"


def conversation(user, name, session, branch, minutes, growth):
    """A call at each of `minutes`, on Sonnet 5. Its five-minute cache misses after a pause."""
    rows, cached = [], 0
    for turn, minute in enumerate(minutes):
        reads = cached if turn and minute - minutes[turn - 1] < 5 else 0
        cached += growth
        usage = {
            "cache_read_input_tokens": reads,
            "cache_creation_input_tokens": cached - reads,
            "cache_creation": {"ephemeral_1h_input_tokens": 0},
        }
        where = {"sessionId": session, "gitBranch": branch}
        when = f"2026-12-01T09:{minute:02}:00Z"
        row = transcripts.answer(
            0, f"msg_{name}_{turn:02}", 10, 900, usage, timestamp=when, **where
        )
        row["message"]["model"] = "claude-sonnet-5"
        rows.append(row)
    transcripts.write(user / f".claude/projects/shop/{session}.jsonl", rows)


class Engineer:
    """Types the page's lines, with a running server's address for the default or the team's."""

    def __init__(self, folder, running):
        self.running = running
        self.shop = repository(folder / "shop", "feature/SPEC-PAY-002")
        self.progress = self.shop / ".moai/specs/SPEC-AUTH-001/progress.md"
        self.progress.parent.mkdir(parents=True)
        self.progress.touch()
        claude = folder / "bin/claude"
        claude.parent.mkdir()
        claude.write_text('#!/bin/sh\necho "$OTEL_RESOURCE_ATTRIBUTES"\n')
        claude.chmod(0o755)
        self.env = running.env | {
            "PATH": f"{claude.parent}:{Path(SPECMETER).parent}:{running.env['PATH']}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": running.http_url,
        }

    def type(self, line, stdin="", status=0):
        words = shlex.split(line.replace(TEAM, self.running.http_url), comments=True)
        if words[0] == "export":
            self.env |= dict([words[1].split("=")])
            return ""
        if words[1] == "setup" and "--endpoint" not in words:
            words += ["--endpoint", self.running.http_url]
        done = subprocess.run(
            words, cwd=self.shop, env=self.env, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == status, (line, done.stderr)
        return done.stdout

    def follow(self, block):
        lines = [line for line in block.splitlines() if not line.startswith("specmeter serve")]
        return "".join(map(self.type, lines))

    def compare(self, block, status=0):
        for example in block.split("$ ")[1:]:
            line, _, shown = example.partition("\n")
            assert self.type(line, status=status).strip() == shown.strip()


def test_the_guide_from_top_to_bottom(tmp_path):
    connect, look_closer, attribute, join_a_team = blocks(PAGE, "bash")
    dearest, waste, budget = blocks(PAGE, "console")
    (limit,) = [text for text in blocks(PAGE, "toml") if "budget" in tomllib.loads(text)]
    (stop,) = blocks(PAGE, "text")
    user = tmp_path / "user"
    pauses = [0, 1, 2, 14, 15, 27, 28, 41, 42, 55]
    conversation(user, "pay", "5b07bbfc-5f76", "feature/SPEC-PAY-002", pauses, 19_000)
    conversation(user, "retry", "3af407ad-917f", "feature/SPEC-PAY-002", range(6), 17_000)
    conversation(user, "auth", "9d349e1d-07eb", "feature/SPEC-AUTH-001", range(8), 12_000)

    with server.serve(tmp_path) as running:
        engineer = Engineer(tmp_path, running)
        assert "Read 3 Claude Code transcripts" in engineer.follow(connect)
        engineer.compare(dearest)
        engineer.compare(waste)
        assert "SPEC-PAY-002, because the git branch" in engineer.follow(look_closer)

        (engineer.shop / "specmeter.toml").write_text(limit)
        engineer.compare(budget, status=3)
        hooks = json.loads((user / ".claude/settings.json").read_text())["hooks"]
        prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "new", "prompt": "Go on"}
        event = json.dumps(prompt | {"cwd": str(engineer.shop)})
        answer = json.loads(
            engineer.type(hooks["UserPromptSubmit"][0]["hooks"][0]["command"], event)
        )
        assert answer["continue"] is False
        assert answer["stopReason"].startswith(stop)

        assert "spec.id=SPEC-AUTH-001" in engineer.follow(attribute)
        assert "- token_session_count: 1" in engineer.progress.read_text()
        assert f"sent the usage to {running.http_url}" in engineer.follow(join_a_team)


@pytest.mark.parametrize("text", blocks(PAGE, "toml"))
def test_the_settings_are_valid(home, text):
    home.settings.write_text(text)

    assert settings.load(home) != settings.Settings()
