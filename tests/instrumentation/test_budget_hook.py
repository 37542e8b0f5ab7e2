"""The hook, as Claude Code runs it, on a home that a real loader fills."""

import datetime as dt
import json
import re

import pytest

from tests.support import loopback, telemetry
from tests.support.budgets import PRICE, SPEC, call, event, hook_output, spec_folder
from tests.support.git import git, repository
from tests.support.server import environment
from tests.support.shell import specmeter

TEN_DOLLARS = '[[budget]]\nspec = "spec-pay-*"\nusd = 10\n'
MESSAGE = f"""✂──── Copy from here ────✂

ultrathink. {SPEC} run entering.
applied lessons: .moai/specs/{SPEC}/progress.md, .moai/specs/{SPEC}/spec.md
source_session_id: first

Preconditions:
1) `specmeter budget` shows under 100% for {SPEC}
2) `git branch --show-current` prints feature/{SPEC}
3) .moai/specs/{SPEC}/progress.md has a section `Auto-saved at`
4) `git status --short` lists only this work's changes

Run: /moai run {SPEC}

Follow-up: /moai sync {SPEC}

✂──── Copy to here ────✂"""


@pytest.fixture
def shop(tmp_path, warehouse):
    warehouse.configure(PRICE)
    shop = repository(tmp_path / "shop", f"feature/{SPEC}")
    (shop / "specmeter.toml").write_text(TEN_DOLLARS)
    return shop


@pytest.fixture
def fire(tmp_path, shop):
    with loopback.recording() as collector:

        def fire(name="PreToolUse.Bash", session="first", cwd=shop, env=None, **fields):
            payload = event(name, cwd, session_id=session, **fields)
            return hook_output(environment(tmp_path, **env or {}), collector.url, payload)

        assert fire("SessionStart.startup") == {}
        yield fire


def stops(output):
    return output.get("continue") is False


def test_a_warning_then_a_stop_then_the_last_tenth(warehouse, shop, fire):
    progress = spec_folder(shop)
    warehouse.load(call(7_000), call(499, agent="other"), call(9_999, spec="SPEC-PAY-002"))
    assert fire() == {}
    assert progress.read_text() == "# Progress\n"

    warehouse.load(call(1))
    assert list(warning := fire()) == ["systemMessage"]
    assert "75% of its budget ($7.50 of $10.00)" in warning["systemMessage"]
    warehouse.load(call(1_499))
    assert fire() == {}

    warehouse.load(call(1))
    stop = fire()
    assert stops(stop)
    assert stop["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert stop["stopReason"].endswith(MESSAGE)
    for name in ("UserPromptSubmit", "PostToolUse.Bash", "PreToolUse.Bash.in-subagent"):
        assert stops(fire(name))
    assert fire("SessionStart.resume") == {}
    assert stops(fire())
    saved = progress.read_text()
    headings = re.findall(r"^## Auto-saved at \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ (.*)", saved, re.M)
    assert headings == ["(75% threshold)", "(90% threshold)"]
    assert saved.startswith("# Progress\n\n##")
    assert re.search(r"- Round: 2\n- Approach: run .*\n- State: .*\n- Next step: /moai run", saved)
    assert MESSAGE in saved

    assert "may use the rest" in fire("UserPromptSubmit", "second")["systemMessage"]
    warehouse.load(call(999))
    assert fire(session="second") == {}
    warehouse.load(call(1))
    assert stops(fire(session="second"))
    assert "Raise it" in fire("UserPromptSubmit", "third")["stopReason"]

    (shop / "specmeter.toml").write_text(TEN_DOLLARS.replace("10", "20"))
    assert [fire(session=name) for name in ("first", "second", "third")] == [{}, {}, {}]


def test_events_on_which_output_costs_a_call_get_none(warehouse, fire):
    warehouse.load(call(10_000))
    assert stops(fire())
    assert not any(map(fire, ("Stop", "SubagentStop", "SubagentStart", "SessionEnd")))


def test_no_budget_applies_unless_it_is_set(warehouse, shop, fire):
    (shop / "specmeter.toml").unlink()
    warehouse.load(call(10**9))
    assert fire() == {}


def test_running_counts_from_the_first_event_whatever_the_spec_was(warehouse, shop, fire):
    git(shop, "switch", "-c", "main")
    warehouse.load(call(9_000))
    assert stops(fire("UserPromptSubmit", prompt=f"/moai plan {SPEC}"))
    assert f"{SPEC} plan entering" in fire()["stopReason"]

    # Both started after the crossing, and one of them has spent since.
    fire("SessionStart.startup", "second")
    warehouse.load(call(500))
    assert not stops(fire("UserPromptSubmit", "second", prompt=MESSAGE))
    warehouse.load(call(500))
    assert stops(fire(session="second"))


def test_an_agents_budget_stops_it_and_its_spawning(warehouse, shop, fire):
    warehouse.configure(PRICE + '[[budget]]\nagent = "manager-*"\ntokens = 30000\n')
    warehouse.load(call(27_000, spec=None, agent="manager-develop"))
    assert fire() == {}
    assert stops(fire("PreToolUse.Bash.in-subagent"))
    assert stops(fire("PreToolUse.Agent", tool_input={"subagent_type": "manager-develop"}))
    assert fire("PreToolUse.Agent", tool_input={"subagent_type": "manager-docs"}) == {}


def test_an_isolated_subagent_stays_under_its_conversations_spec(warehouse, shop, fire):
    worktree = shop / ".claude/worktrees/agent-a9beaddbdb2c02094"
    git(shop, "worktree", "add", "-b", "worktree-agent-a9beaddbdb2c02094", worktree)
    warehouse.load(call(9_000))
    assert stops(fire("PreToolUse.Bash.in-subagent", cwd=worktree))


def test_a_stated_spec_beats_the_branch(warehouse, fire):
    warehouse.load(call(10_000, spec="SPEC-PAY-002"))
    assert fire() == {}
    assert stops(fire(env={"SPECMETER_SPEC": "SPEC-PAY-002"}))
    # As when a project's settings put `spec.id` among the resource attributes.
    request = {"event.name": "api_request", "session.id": "first", "model": "claude-sonnet-5"}
    at = dt.datetime.now(dt.UTC) - telemetry.NOON
    warehouse.load(
        telemetry.event(
            "",
            request | {"input_tokens": 1, "output_tokens": 1},
            at=at.total_seconds(),
            scope=f"{telemetry.CLAUDE_CODE}.events",
            resource={"service.name": "claude-code", "spec.id": "SPEC-PAY-002"},
        )
    )
    assert stops(fire())


def test_a_teams_month_and_a_repositorys_day(warehouse, shop, fire):
    team = '[[team]]\nname = "pay"\nuser = "a*"\n[[budget]]\nteam = "*"\nper = "month"\nusd = 5\n'
    warehouse.configure(PRICE + team)
    (shop / "specmeter.toml").write_text('[[budget]]\nper = "day"\nusd = 2\n')
    warehouse.load(call(5_000, user_name="al", vcs_repository_name="other"))
    assert "team pay" in fire(env={"USER": "ann"})["stopReason"]
    assert fire(env={"USER": "bo"}) == {}
    warehouse.load(call(2_000, vcs_repository_name="shop"))
    assert "repository shop" in fire(env={"USER": "bo"})["stopReason"]


def test_unpriced_usage_is_reported_once(warehouse, fire):
    warehouse.load(call(1_234, model="mystery"))
    assert f"1,234 tokens of {SPEC} have no price" in fire()["systemMessage"]
    assert fire() == {}


@pytest.mark.parametrize("source", ["settings", "moai"])
def test_japanese(warehouse, shop, fire, source):
    spec_folder(shop)
    if source == "settings":
        warehouse.configure(PRICE + '[budgets]\nlanguage = "ja"\n')
    else:
        (shop / ".moai/config/sections").mkdir(parents=True)
        text = 'language:\r\n  conversation_language: "ja"\r\n'
        (shop / ".moai/config/sections/language.yaml").write_text(text)
    warehouse.load(call(9_000))
    lines = fire()["stopReason"].splitlines()
    assert {"✂──── ここからコピー ────✂", f"ultrathink. {SPEC} run 開始.", "前提条件:"} < set(lines)
    assert lines[-5::2] == [
        f"実行: /moai run {SPEC}",
        f"後続: /moai sync {SPEC}",
        "✂──── ここまでコピー ────✂",
    ]


def test_a_windows_file_keeps_its_bytes_and_line_endings(warehouse, shop, fire):
    (shop / "specmeter.toml").write_bytes(f"\ufeff{TEN_DOLLARS}".replace("\n", "\r\n").encode())
    progress = spec_folder(shop, f"{SPEC}-refunds", "\ufeff# 進捗\r\nNo last newline")
    warehouse.load(call(9_000))
    fire()
    saved = progress.read_bytes().decode()
    assert saved.startswith("\ufeff# 進捗\r\nNo last newline\r\n\r\n## Auto-saved")
    assert saved.count("\n") == saved.count("\r\n")


@pytest.mark.parametrize("link", [None, "progress.md", ".", "..", "folder"])
def test_without_a_usable_spec_folder_progress_goes_to_the_home(
    tmp_path, warehouse, shop, fire, link
):
    outside = spec_folder(tmp_path / "outside")
    inside = shop / ".moai/specs" / SPEC
    if link == "folder":
        (inside / "progress.md").mkdir(parents=True)
    elif link:
        path = (inside / link).resolve()
        path.parent.mkdir(parents=True)
        path.symlink_to((outside.parent / link).resolve())
    warehouse.load(call(9_000))
    saved = warehouse.home.path / f"budgets/progress/{SPEC}.md"
    assert f"Progress: {saved}" in fire()["stopReason"]
    assert "(90% threshold)" in saved.read_text()
    assert outside.read_text() == "# Progress\n"


@pytest.mark.parametrize("text", ["[[budget]\n", "[[budget]]\nusd = '1'", "a = " + "[" * 9999])
def test_a_broken_budget_is_told_once_and_blocks_nothing(shop, fire, text):
    (shop / "specmeter.toml").write_text(text)
    assert list(output := fire()) == ["systemMessage"]
    assert str(shop / "specmeter.toml") in output["systemMessage"]
    assert fire() == {}


@pytest.mark.parametrize("file", ["ledger.sqlite", "notes.sqlite"])
def test_a_damaged_store_blocks_nothing_and_mends(tmp_path, warehouse, shop, fire, file):
    warehouse.load(call(10_000))
    (warehouse.home.path / "budgets" / file).write_bytes(b"rubbish" * 999)
    payload = json.dumps(event("PreToolUse.Bash", shop))
    with loopback.recording() as unused:
        finished = specmeter(environment(tmp_path), "hook", "--endpoint", unused.url, stdin=payload)
    assert (finished.returncode, finished.stdout) == (0, "")
    warehouse.configure(PRICE)
    assert stops(fire())


def test_the_diet_needs_the_homes_opt_in_and_a_stop_beats_it(warehouse, shop, fire):
    long = {"tool_input": {"command": "pytest"}, "tool_response": {"stdout": "line\n" * 999}}
    (shop / "specmeter.toml").write_text(TEN_DOLLARS + "[diet]\nhook = true\n")
    assert fire("PostToolUse.Bash", **long) == {}
    warehouse.configure(PRICE + "[diet]\nhook = true\n")
    warehouse.load(call(7_500))
    assert fire("PostToolUse.Bash", **long).keys() == {"systemMessage", "hookSpecificOutput"}
    warehouse.load(call(1_500))
    assert "updatedToolOutput" not in json.dumps(stop := fire("PostToolUse.Bash", **long))
    assert stops(stop)
