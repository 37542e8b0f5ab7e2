import json
import os
import re
import stat
import subprocess
import tomllib

import pytest
from click.testing import CliRunner

from specmeter.cli.group import specmeter
from tests.support import loopback
from tests.support.server import environment

TEAM = "https://team.example"
FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
}
THEIRS = {
    "claude-code": """{
    "model": "opus",
    "permissions": {"allow": ["Bash(ls:*)"]},
    "env": {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.example/hunter2",
        "OTEL_EXPORTER_OTLP_HEADERS": "api-key=hunter2",
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "https://logs.example/hunter2",
        "OTEL_METRICS_EXPORTER": "prometheus",
        "ANTHROPIC_API_KEY": "hunter2"
    },
    "hooks": {
        "SessionStart": [
            {"hooks": [{"type": "command", "command": "greet 設計"}]}
        ]
    }
}
""",
    "codex": """# Mine.
model = "opus"

[otel]
environment = "dev"  # Mine too.
exporter = { otlp-grpc = { endpoint = "https://otel.example", headers = { key = "hunter2" } } }

[mcp_servers.docs]
command = "docs"
""",
    "gemini": """// Mine.
{
  "model": "opus", /* Mine too. */
  "telemetry": {
    "otlpHeaders": {"key": "hunter2"},
    "logPrompts": true // Loud.
  }
}
""",
}
each_agent = pytest.mark.parametrize("agent", FILES)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    clean = environment(tmp_path)
    for name in os.environ.keys() - clean.keys():
        monkeypatch.delenv(name)
    for name, value in clean.items():
        monkeypatch.setenv(name, value)
    return tmp_path / "user"


def setup(*arguments, status=0):
    result = CliRunner().invoke(specmeter, ["setup", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "hunter2" not in result.output
    return result.output


def save(user, agent, text=None):
    path = user / FILES[agent]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((THEIRS[agent] if text is None else text).encode())
    return path


def load(path):
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".toml":
        return tomllib.loads(text)
    return json.loads(re.sub(r"(?m)(^| )//.*|/\*.*\*/", "", text))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_claude_code_keeps_its_settings_but_not_another_backends_key(user):
    path = save(user, "claude-code")
    output = setup("claude-code")
    settings = load(path)
    assert settings["env"] == {
        "ANTHROPIC_API_KEY": "hunter2",
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_LOGS_EXPORT_INTERVAL": "1000",
        "OTEL_METRICS_EXPORTER": "prometheus,otlp",
        "OTEL_LOG_TOOL_NAMES": "1",
    }
    assert {event: len(groups) for event, groups in settings["hooks"].items()} == {
        "SessionStart": 2,
        "UserPromptSubmit": 1,
        "PreToolUse": 1,
        "PostToolUse": 1,
        "PostToolUseFailure": 1,
        "Stop": 1,
        "SessionEnd": 1,
        "SubagentStart": 1,
        "SubagentStop": 1,
    }
    assert path.read_text().startswith(THEIRS["claude-code"].partition('"env"')[0])
    assert "- env.OTEL_EXPORTER_OTLP_HEADERS\n" in output
    assert "went elsewhere before" in output
    assert output.count(" hook --agent") == 1
    assert "+ hooks (SessionStart, UserPromptSubmit, " in output


@pytest.mark.parametrize(
    "text",
    [
        THEIRS["codex"],
        "",
        'otel.environment = "dev"\n[tui]\nx = 1\n',
        'otel = { environment = "dev" }',
        '[otel.exporter.otlp-grpc]\nendpoint = "x"\n[tui]\nx = 1\n',
        '[otel]\nenvironment = "dev"\n[tui]\nx = 1\n[otel.exporter.otlp-grpc]\nendpoint = "x"\n',
        '[otel.trace_exporter.otlp-grpc]\nendpoint = "x"\n',
        '[otel]\nexporter.otlp-http.endpoint = "x"\nexporter.otlp-http.protocol = "json"\n',
    ],
)
def test_codex_however_its_table_is_spelled(user, text):
    path = save(user, "codex", text)
    before = load(path)
    setup("codex", "--endpoint", "http://localhost:9/v1/logs")
    exporter = {"otlp-http": {"endpoint": "http://localhost:9/v1/logs", "protocol": "binary"}}
    otel = before.get("otel", {}) | {"exporter": exporter, "log_user_prompt": False}
    assert load(path) == before | {"otel": otel}
    assert re.findall("#.*", path.read_text()) == re.findall("#.*", text)
    path.write_text("later = 1\n" + path.read_text())
    setup("codex", "--undo")
    assert load(path) == before | {"later": 1}


def test_the_status_line_is_installed_unless_the_user_has_one(user):
    path = user / FILES["claude-code"]
    setup("claude-code")
    status = b'{"session_id": "s", "cwd": "/"}'  # With no SPEC, it asks no collector.
    command = load(path)["statusLine"]["command"]
    assert subprocess.check_output(command, shell=True, input=status, env={}) == b"no SPEC\n"

    theirs = {"type": "command", "command": "mine"}
    path.write_text(json.dumps(load(path) | {"statusLine": theirs}))
    assert "Your status line stays" in setup("claude-code", "--endpoint", "http://127.0.0.1:9")
    assert load(path)["statusLine"] == theirs
    setup("claude-code", "--undo")
    assert load(path) == {"statusLine": theirs}


def test_gemini_keeps_its_comments(user):
    path = save(user, "gemini")
    setup("gemini")
    assert load(path)["telemetry"] == {
        "enabled": True,
        "target": "local",
        "otlpEndpoint": "http://127.0.0.1:4318",
        "otlpProtocol": "http",
        "logPrompts": False,
    }
    assert all(words in path.read_text() for words in ("// Mine.", "/* Mine too. */", "// Loud."))


@each_agent
@pytest.mark.parametrize("form", ["absent", "empty", "plain", "windows"])
def test_setup_is_idempotent_and_undo_restores_every_byte(user, tmp_path, agent, form):
    windows = "\ufeff" + THEIRS[agent].replace("\n", "\r\n")
    if form != "absent":
        save(user, agent, {"empty": "", "plain": None, "windows": windows}[form])
    before = files(tmp_path)
    planned = setup(agent, "--dry-run")
    assert files(tmp_path) == before
    assert setup(agent).startswith(planned.partition("This was a dry run")[0])

    connected = files(tmp_path)
    assert set(before.values()) < set(connected.values()), "a backup"
    assert "needs no change" in setup(agent)
    setup(agent, "--undo", "--dry-run")
    assert files(tmp_path) == connected
    if form == "windows":
        text = connected[user / FILES[agent]].decode()
        assert text.startswith("\ufeff")
        assert text.count("\n") == text.count("\r\n")

    setup(agent, "--endpoint", "http://127.0.0.1:9")
    assert ":4318" not in (user / FILES[agent]).read_text()
    setup(agent, "--undo")
    assert files(tmp_path) == before
    assert "needs no change" in setup(agent, "--undo")


@each_agent
def test_undo_spares_later_edits(user, agent):
    path = save(user, agent)
    before = load(path)
    setup(agent)
    path.write_text(path.read_text().replace("opus", "haiku"))
    assert "needs no change" in setup(agent)
    setup(agent, "--undo")
    assert load(path) == before | {"model": "haiku"}
    assert re.findall("Mine.*", path.read_text()) == re.findall("Mine.*", THEIRS[agent])


def test_undo_after_the_agent_rewrote_the_file_and_the_user_changed_our_part(user):
    path = user / FILES["claude-code"]
    setup("claude-code")
    settings = load(path)
    mine = {"type": "command", "command": "greet"}
    settings["hooks"]["SessionStart"][0]["hooks"].append(mine)
    settings["hooks"]["SubagentStop"].append({"hooks": [mine]})
    settings["env"]["OTEL_LOGS_EXPORTER"] = "console"
    path.write_text(json.dumps(settings, sort_keys=True))
    assert "env.OTEL_LOGS_EXPORTER stays" in setup("claude-code", "--undo")
    assert load(path) == {
        "env": {"OTEL_LOGS_EXPORTER": "console"},
        "hooks": {"SessionStart": [{"hooks": [mine]}], "SubagentStop": [{"hooks": [mine]}]},
    }


def test_settings_copied_from_another_machine_get_no_second_hook(user):
    old = {"type": "command", "command": "/old/bin/specmeter hook --endpoint http://127.0.0.1:9"}
    path = save(user, "claude-code", json.dumps({"hooks": {"SessionStart": [{"hooks": [old]}]}}))
    setup("claude-code")
    assert len(load(path)["hooks"]["SessionStart"]) == 1
    assert "/old/" not in path.read_text()


def test_a_linked_file_stays_linked_and_keeps_its_mode(user, tmp_path):
    real = tmp_path / "dotfiles/claude.json"
    real.parent.mkdir()
    real.write_text(THEIRS["claude-code"])
    real.chmod(0o640)
    (user / ".claude").mkdir()
    (user / FILES["claude-code"]).symlink_to(real)
    setup("claude-code")
    assert "specmeter" in real.read_text()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert list(real.parent.iterdir()) == [real]
    copies = list((user / ".claude").glob("*.specmeter-*"))
    assert [stat.S_IMODE(copy.stat().st_mode) for copy in copies] == [0o600, 0o600]


def test_a_read_only_file_is_refused(user, tmp_path):
    save(user, "codex").chmod(0o444)
    before = files(tmp_path)
    assert "read-only" in setup("codex", status=1)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("agent", "variable", "file"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_an_agents_moved_folder_is_followed(user, tmp_path, monkeypatch, agent, variable, file):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    setup(agent)
    assert load(tmp_path / "moved" / file)
    assert not files(user)


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("claude-code", '{"key": "hunter2",}'),
        ("claude-code", "// Claude Code ignores a file with a comment.\n{}"),
        ("claude-code", "[]"),
        ("claude-code", '{"env": "hunter2"}'),
        ("claude-code", '{"env": {}, "env": {}}'),
        ("claude-code", '{"hooks": {"SessionStart": {}}}'),
        pytest.param("gemini", "[" * 100_000, id="nested"),
        ("gemini", '{"telemetry": true}'),
        ("codex", "key = hunter2"),
        ("codex", "otel = 1"),
    ],
)
def test_a_malformed_file_is_refused_untouched(user, tmp_path, agent, text):
    path = save(user, agent, text)
    assert str(path) in setup(agent, status=1)
    assert files(tmp_path) == {path: text.encode()}


@pytest.mark.parametrize(
    "url",
    ["team:4318", "ftp://a", "http://", "http://a:b", "http://me:hunter2@a", "http://a?hunter2"],
)
def test_a_bad_endpoint_is_refused(tmp_path, url):
    assert "--endpoint" in setup("claude-code", "--endpoint", url, status=1)
    assert not files(tmp_path)


@pytest.mark.parametrize("agent", ["codex", "gemini"])
@pytest.mark.parametrize("url", [TEAM, "http://127.0.0.1.example", "http://192.0.2.1:4318"])
def test_exports_with_content_never_go_to_another_machine(user, agent, url):
    path = save(user, agent, "")
    setup(agent)
    assert f"specmeter import --to {url}" in setup(agent, "--endpoint", url)
    assert load(path).keys() <= {"hooks"}


def test_gemini_stays_off_when_the_shell_would_send_it_elsewhere(user, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", TEAM)
    assert "$OTEL_EXPORTER_OTLP_ENDPOINT" in setup("gemini")
    assert load(user / FILES["gemini"]).keys() == {"hooks"}


@pytest.mark.parametrize("agent", ["claude-code", "gemini"])
def test_the_installed_hook_sends_a_token_that_only_a_private_file_holds(
    user, tmp_path, monkeypatch, agent
):
    monkeypatch.setenv("SPECMETER_HOME", str(tmp_path / "it's $state"))
    with loopback.recording() as collector:
        with monkeypatch.context() as shell:
            shell.setenv("SPECMETER_TOKEN", "hunter2")
            setup(agent, "--endpoint", collector.url)
        assert "needs no change" in setup(agent, "--endpoint", collector.url)
        (handler,) = load(user / FILES[agent])["hooks"]["SessionStart"][0]["hooks"]
        event = b'{"hook_event_name": "SessionStart", "session_id": "s"}'
        subprocess.run(handler["command"], shell=True, input=event, env={}, check=True)
        assert collector.requests.get(timeout=20).headers["Authorization"] == "Bearer hunter2"
    (private,) = (path for path, content in files(tmp_path).items() if b"hunter2" in content)
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    setup(agent, "--endpoint", TEAM)
    assert not private.exists()
    assert "--headers" not in (user / FILES[agent]).read_text()
