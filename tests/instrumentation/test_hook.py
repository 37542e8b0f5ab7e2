import json
import queue
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from specmeter.instrumentation import hook
from tests.support import loopback
from tests.support.budgets import event
from tests.support.git import git, repository
from tests.support.server import environment
from tests.support.shell import SPECMETER, specmeter

SESSION = "330a4bfa-f9a2-4465-89ab-cfd4ea8c20ca"
CONTEXT = (
    "specmeter.context",
    {"vcs.repository.name": "shop", "vcs.ref.head.name": "feature/SPEC-AUTH-001"},
)
THREAD = (
    "specmeter.thread",
    {"specmeter.thread.id": "a9beaddbdb2c02094", "gen_ai.agent.name": "manager-develop"},
)


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", "feature/SPEC-AUTH-001")


@pytest.fixture
def collector():
    """Its requests leave out the hook's questions about budgets."""
    with loopback.recording() as server:
        put = server.requests.put
        server.requests.put = lambda request: request.path == "/v1/budgets" or put(request)
        yield server


def fire(folder, payload, *options, **variables):
    stdin = payload if isinstance(payload, str) else json.dumps(payload)
    finished = specmeter(
        environment(folder, USER="dev", **variables), "hook", *options, stdin=stdin
    )
    assert (finished.returncode, finished.stdout) == (0, "")
    return finished.stderr


def texts(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("SessionStart.startup", [CONTEXT]),
        ("UserPromptSubmit", [CONTEXT]),
        ("SubagentStart", [CONTEXT, THREAD]),
        ("SubagentStop", [CONTEXT, THREAD]),
        ("SubagentStop.internal", [CONTEXT]),
    ],
)
def test_an_event_arrives_as_otlp_with_nothing_else(tmp_path, shop, collector, name, expected):
    assert fire(tmp_path, event(name, shop), "--endpoint", collector.url) == ""
    request = collector.requests.get(timeout=20)
    (logs,) = json_format.Parse(request.body, ExportLogsServiceRequest()).resource_logs
    (scope,) = logs.scope_logs
    assert (request.path, request.headers["Content-Type"]) == ("/v1/logs", "application/json")
    assert texts(logs.resource.attributes) == {"service.name": "claude-code", "user.name": "dev"}
    assert scope.scope.name == "specmeter.hook.claude-code"
    assert [(record.event_name, texts(record.attributes)) for record in scope.log_records] == [
        (kind, {"gen_ai.conversation.id": SESSION, **attributes}) for kind, attributes in expected
    ]
    assert all(
        record.time_unix_nano and not record.HasField("body") for record in scope.log_records
    )


def test_a_moai_command_gives_its_phase_and_id_but_no_other_word(shop):
    prompt = event("UserPromptSubmit", shop, prompt="/moai run SPEC-PAY-002 the key is hunter2")
    command = {"spec.phase": "run", "specmeter.prompt.spec_id": "SPEC-PAY-002"}
    assert hook.records(prompt) == [CONTEXT, ("specmeter.prompt", command)]


@pytest.mark.parametrize("start", ["", "✂──── Copy from here ────✂\r\n\r\n"])
@pytest.mark.parametrize("word", ["entering", "開始"])
def test_a_pasted_resume_message_names_its_spec_too(shop, start, word):
    prompt = event("UserPromptSubmit", shop, prompt=f"{start}ultrathink. SPEC-PAY-002 sync {word}.")
    command = {"spec.phase": "sync", "specmeter.prompt.spec_id": "SPEC-PAY-002"}
    assert hook.records(prompt) == [CONTEXT, ("specmeter.prompt", command)]


def test_an_isolated_subagent_does_not_move_its_conversation(shop):
    worktree = shop / ".claude/worktrees/agent-a9beaddbdb2c02094"
    git(shop, "worktree", "add", "-b", "worktree-agent-a9beaddbdb2c02094", worktree)
    assert hook.records(event("SubagentStart", worktree)) == [THREAD]


def test_a_folder_name_that_is_not_utf8_still_makes_a_valid_request(tmp_path, collector):
    fire(tmp_path, event("UserPromptSubmit", "/gone/caf\udce9"), f"--endpoint={collector.url}")
    request = json_format.Parse(collector.requests.get(timeout=20).body, ExportLogsServiceRequest())
    (record,) = request.resource_logs[0].scope_logs[0].log_records
    assert texts(record.attributes)["vcs.repository.name"] == "caf?"


def test_a_tool_call_is_reported_only_if_it_may_have_changed_the_branch(tmp_path, shop, collector):
    for name in ("PreToolUse.Bash", "PostToolUse.Bash", "PostToolUse.mcp"):
        fire(tmp_path, event(name, shop, session_id="quiet"), "--endpoint", collector.url)
    switch = event("PostToolUse.Bash", shop, tool_input={"command": "git switch secret"})
    fire(tmp_path, switch, "--endpoint", collector.url)
    body = collector.requests.get(timeout=20).body
    assert SESSION.encode() in body
    assert b"secret" not in body
    assert collector.requests.empty()


def test_the_token_comes_from_the_headers_file_or_else_the_environment(tmp_path, shop, collector):
    (tmp_path / "headers").write_text('{"Authorization": "Bearer kept"}')
    for options, token in [(["--headers", tmp_path / "headers"], "kept"), ([], "shell")]:
        options += ["--endpoint", collector.url]
        fire(tmp_path, event("SubagentStart", shop), *options, SPECMETER_TOKEN="shell")
        assert collector.requests.get(timeout=20).headers["Authorization"] == f"Bearer {token}"


def test_a_proxy_is_not_used_for_this_machine(tmp_path, shop, collector):
    with loopback.recording() as proxy:
        payload = event("SubagentStart", shop)
        fire(tmp_path, payload, "--endpoint", collector.url, http_proxy=proxy.url)
        assert collector.requests.get(timeout=20).path == "/v1/logs"


def test_the_token_does_not_follow_a_redirect(tmp_path, shop):
    paths = queue.Queue()

    class Redirecting(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            paths.put(self.path)
            self.send_response(302)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            paths.put(self.path)

    with loopback.serving(Redirecting) as url:
        fire(tmp_path, event("SubagentStart", shop), "--endpoint", url, SPECMETER_TOKEN="secret")
        assert [paths.get(timeout=20) for _ in range(2)] == ["/v1/logs", "/v1/budgets"]


def test_the_agent_does_not_wait_for_a_collector_that_hangs(tmp_path, shop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        fire(tmp_path, event("SubagentStart", shop), "--endpoint", url)
        connection, _ = server.accept()
        with connection:
            # The hook has ended, yet its request is still open; then the sender gives up.
            received = b""
            while not received.endswith(b"}"):
                received += connection.recv(65536) or b"}"
            connection.setblocking(False)
            with pytest.raises(BlockingIOError):
                connection.recv(1)
            connection.settimeout(20)
            assert connection.recv(1) == b""


@pytest.mark.parametrize(
    ("stdin", "options"),
    [
        ("", []),
        ("secret", []),
        ("[]", []),
        pytest.param("[" * 100_000, [], id="nested"),
        ('{"hook_event_name": "SessionStart"}', []),
        ('{"hook_event_name": "SessionStart", "session_id": 1, "cwd": ["secret"]}', []),
        ('{"hook_event_name": "SessionStart", "session_id": "s"}', ["--agent", "other"]),
        ('{"hook_event_name": "SessionStart", "session_id": "s"}', ["--unknown", "option"]),
        ('{"hook_event_name": "SessionStart", "session_id": "s"}', ["--headers"]),
    ],
)
def test_bad_input_never_fails_the_agent(tmp_path, collector, stdin, options):
    complaint = fire(tmp_path, stdin, "--endpoint", collector.url, *options)
    assert complaint.startswith("specmeter hook: nothing sent")
    assert "secret" not in complaint


def test_the_agent_waits_for_no_library(tmp_path, shop, collector):
    """A tool event, the most frequent kind, imports only the standard library and specmeter."""

    def imported(*arguments):
        finished = subprocess.run(
            [sys.executable, "-X", "importtime", *arguments],
            input=json.dumps(event("PreToolUse.Bash", shop)),
            env=environment(tmp_path),
            capture_output=True,
            text=True,
        )
        return {line.split("|")[-1].strip().split(".")[0] for line in finished.stderr.splitlines()}

    added = imported(SPECMETER, "hook", "--endpoint", collector.url) - imported("-c", "pass")
    assert added - sys.stdlib_module_names == {"specmeter"}
