import random
from pathlib import Path

import pytest

from specmeter.instrumentation import names
from specmeter.instrumentation.diet import hook, instructions, output
from specmeter.instrumentation.diet.limits import DietError, Limits, parse
from tests.support.git import git, repository


def lines(count, size):
    return [f"{number:0{size - 1}}\n" for number in range(count)]


@pytest.mark.parametrize(
    ("count", "size", "kept"),
    [(1000, 20, 50), (1000, 100, 20), (10, 20, 10), (51, 20, 50), (32, 64, 32), (33, 64, 32)],
)
def test_the_tail_is_at_most_50_lines_and_2048_bytes(count, size, kept):
    written = lines(count, size)
    assert output.tail("".join(written).encode(), Limits()) == "".join(written[-kept:])


def test_a_line_that_is_too_long_is_cut_between_characters():
    assert output.tail("あ".encode() * 5000 + b"!", Limits()) == "あ" * 682 + "!\n"


def test_any_bytes_give_a_tail_within_the_limits():
    rng = random.Random(1)
    pieces = [b"\n", b"\r", b"\xff", b"\0", b"word ", "😀".encode()]
    for _ in range(300):
        weights = [rng.random() ** 6 for _ in pieces]
        data = b"".join(rng.choices(pieces, weights, k=rng.randrange(3000))) + b"end\n"
        tail = output.tail(data, Limits())
        assert len(tail.encode()) <= 2048
        assert tail.count("\n") <= 50
        assert tail.endswith("end\n")
        assert data.decode(errors="replace").endswith(tail)


@pytest.mark.parametrize(
    "table", [{"hook": "yes"}, {"max_lines": 0}, {"max_bytes": True}, {"commands": "ci"}, {"x": 1}]
)
def test_a_bad_setting_is_named(table):
    with pytest.raises(DietError, match=next(iter(table))):
        parse(table)


def event(cwd, command="pytest -v", stdout=None, **response):
    stdout = "".join(lines(1000, 20)) if stdout is None else stdout
    return {
        "hook_event_name": "PostToolUse",
        "session_id": "../session",
        "cwd": str(cwd),
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "tool_response": {"stdout": stdout, "stderr": "", "interrupted": False, **response},
    }


def test_the_hook_replaces_output_and_decides_nothing_else(tmp_path):
    records = []
    answer = hook.respond(event(tmp_path), {"hook": True}, records.append)
    (path,) = (tmp_path / ".moai/state/verify").glob("*/*.log")
    assert path.read_text() == "".join(lines(1000, 20))
    shown = f"output: {path}\nlast 50 lines of 20,000 bytes:\n" + "".join(lines(1000, 20)[-50:])
    replaced = {"stdout": shown, "stderr": "", "interrupted": False}
    assert answer == {
        "hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": replaced}
    }
    ((_, attributes),) = records
    assert attributes[names.TOOL_ORIGINAL_TOKENS] == "5715"
    assert "pytest" not in str(attributes)


def test_the_hook_is_opt_in_and_leaves_short_output_be(tmp_path):
    assert hook.respond(event(tmp_path), {}) is None
    assert hook.respond(event(tmp_path) | {"hook_event_name": "PreToolUse"}, {"hook": True}) is None
    for written in (lines(50, 20), lines(51, 20)):
        assert hook.respond(event(tmp_path, stdout="".join(written)), {"hook": True}) is None
    assert not list(tmp_path.rglob("*.log"))


def test_the_hook_takes_the_tail_from_claude_codes_own_file_and_claims_no_more(tmp_path):
    saved, records = tmp_path / "saved.txt", []
    saved.write_text("".join(lines(10_000, 20)))
    cut = event(tmp_path, stdout=saved.read_text()[:30_000], persistedOutputPath=str(saved))
    answer = hook.respond(cut, {"hook": True}, records.append)
    replaced = answer["hookSpecificOutput"]["updatedToolOutput"]
    assert replaced["stdout"].startswith(f"output: {saved}\n")
    assert replaced["stdout"].endswith("9999\n")
    assert "persistedOutputPath" not in replaced
    assert records[0][1][names.TOOL_ORIGINAL_TOKENS] == "586"


def test_output_outlives_an_isolated_subagents_worktree(tmp_path):
    shop = repository(tmp_path / "shop", "main")
    worktree = shop / ".claude/worktrees/agent-a1b2c3d4"
    git(shop, "worktree", "add", worktree)
    hook.respond(event(worktree), {"hook": True})
    git(shop, "worktree", "remove", worktree)
    assert len(list(shop.rglob("*.log"))) == 1


@pytest.mark.parametrize(
    ("command", "is_check"),
    [
        ("cd api && CI=1 uv run pytest -q 2>&1", True),
        (".venv/bin/python -m pytest; npm run test:unit", True),
        ("go  test ./... | tee out.txt", True),
        ("./gradlew build || true", True),
        ("./ci.sh --fast", True),
        ("./ci.shx", False),
        ("cat tests/test_pytest.py", False),
        ("pytest && git diff", False),
        ("pytest | grep -A99 FAILED", False),
        ("pytest --help", False),
        ("npm run dev", False),
        ("makepkg", False),
        ("cd api", False),
    ],
)
def test_only_tests_and_builds_are_shortened(command, is_check):
    assert hook.is_check(command, ["./ci.sh"]) == is_check


def test_instructions_are_those_that_load_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(variable, raising=False)
    shop = repository(tmp_path / "shop", "main")
    loaded = {
        "user/.claude/CLAUDE.md": "@~/notes.md",
        "user/notes.md": "",
        "shop/CLAUDE.md": "See @docs/a.md, `@skipped.md`, x@skipped.md\n```\n@skipped.md\n```",
        "shop/docs/a.md": "\ufeff@b.md\r\n@../CLAUDE.md @missing.md",
        "shop/docs/b.md": "@c.md",
        "shop/docs/c.md": "@d.md",
        "shop/docs/d.md": "@../skipped.md is a fifth step away.",
        "shop/.claude/rules/all.md": "---\npaths: '**'\n---\n",
        "shop/api/CLAUDE.local.md": "",
        "shop/.claude/rules/deep/style.md": "---\ndescription: x\n---\npaths: in the body",
    }
    others = {
        "shop/skipped.md": "",
        "shop/web/CLAUDE.md": "",
        "shop/.claude/rules/go.md": "\ufeff---\r\npaths:\r\n  - '*.go'\r\n---\r\n",
        "shop/AGENTS.md": "@skipped.md",
    }
    for name, text in (loaded | others).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    (shop / ".claude/rules/loop").symlink_to(shop / ".claude/rules")
    found = [(each.agent, each.path) for each in instructions.find(shop / "api")]
    assert sorted(pair for pair in found if pair[1].is_relative_to(tmp_path)) == sorted(
        [*(("claude-code", Path(tmp_path, name)) for name in loaded), ("codex", shop / "AGENTS.md")]
    )
