import io
import json
import math
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from specmeter.warehouse import reader
from tests.support import claude_code, loopback
from tests.support.git import repository
from tests.support.server import environment, serve, wait_for
from tests.support.shell import SPECMETER, specmeter

RECORDED = (
    "select spec_id, agent, original_tokens, result_tokens from tool_calls where tool = 'diet'"
)
COUNTING = """
import pathlib, signal, sys
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, {number})
print("waiting", flush=True)
signal.sigwait({number})
sys.exit(8 if signal.sigtimedwait({number}, 0.3) else 7)
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    shop = repository(tmp_path / "shop", "feature/SPEC-AUTH-001")
    monkeypatch.chdir(shop)
    return shop


@pytest.fixture
def variables(tmp_path, shop):
    return environment(tmp_path)


def shell(variables, script, *options, **more):
    return specmeter(variables, "diet", *options, "--", "sh", "-c", script, **more)


def log(done):
    return Path(re.search(r"^output: (.*)", done.stdout, re.M)[1])


def wait_for_log(shop, text):
    wait_for(lambda: any(text in path.read_text() for path in shop.rglob("*.log")))


def test_all_goes_to_a_private_ignored_file_and_the_tail_to_the_caller(variables, shop):
    done = shell(variables, "seq 999; cat > /dev/stderr; exit 3", stdin="1000\n")
    numbers = [f"{number}\n" for number in range(1, 1001)]
    head = f"exit code: 3\noutput: {log(done)}\nlast 50 lines of 3,893 bytes:\n"
    assert (done.returncode, done.stdout, done.stderr) == (3, head + "".join(numbers[-50:]), "")
    assert log(done).read_text() == "".join(numbers)
    assert log(done).parent.parent == shop / ".moai/state/verify"
    assert log(done).stat().st_mode & 0o777 == 0o600
    assert subprocess.check_output(["git", "status", "--porcelain"], env=variables) == b""


def test_the_saving_is_recorded_under_the_spec_with_no_server_and_no_content(variables):
    done = shell(variables, "yes CONFIDENTIAL | head -c 70000")
    shell(variables, "true", "--spec", "PAY-7")
    shell(variables | {"OTEL_RESOURCE_ATTRIBUTES": "spec.id=PAY%208,gen_ai.agent.name=ci"}, "true")
    failed = variables | {"CLAUDECODE": "1", "SPECMETER_SPEC": "PAY-9"}
    shell(failed, "yes | head -c 70000; exit 1")
    waiting = b"".join(path.read_bytes() for path in Path(variables["SPECMETER_HOME"]).glob("*/*"))
    assert b"SPEC-AUTH-001" in waiting
    assert b"CONFIDENTIAL" not in waiting
    printed = specmeter(variables, "sql", f"{RECORDED} order by started_at", "--format=json")
    rows = [tuple(row.values()) for row in json.loads(printed.stdout)]
    assert rows[0] == ("SPEC-AUTH-001", None, 20_000, math.ceil(len(done.stdout) / 3.5))
    # Claude Code would have shown 10,000 characters of a failure.
    assert [row[:3] for row in rows[1:]] == [
        ("PAY-7", None, 0),
        ("PAY 8", "ci", 0),
        ("PAY-9", None, 2858),
    ]


def test_a_teams_collector_gets_the_record_and_a_silent_one_is_not_waited_for(tmp_path, shop):
    with serve(tmp_path, env={"SPECMETER_TOKEN": "a-token-for-this-test"}) as server:
        elsewhere = server.env | {"SPECMETER_HOME": str(tmp_path / "laptop")}
        shell(elsewhere, "seq 1000", "--endpoint", server.http_url)
        wait_for(server.home.warehouse.exists)
        (row,) = wait_for(lambda: reader.query(server.home, RECORDED).rows)
    assert row[:3] == ("SPEC-AUTH-001", None, 1113)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = shell(elsewhere, "exit 4", f"--endpoint=http://127.0.0.1:{silent.getsockname()[1]}")
        with silent.accept()[0] as sender:
            sender.setblocking(False)
            with pytest.raises(BlockingIOError):  # It is still waiting for its reply.
                list(iter(lambda: sender.recv(1 << 16), b""))
    assert done.returncode == 4


def test_a_home_that_cannot_be_written_does_not_change_the_status(variables, tmp_path):
    (tmp_path / "home").write_text("")
    done = shell(variables, "exit 5")
    assert done.returncode == 5
    assert "not recorded" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL, signal.SIGPIPE])
def test_it_ends_by_the_signal_that_ended_the_command(variables, number):
    done = shell(variables, f"echo last words; kill -{number} $$")
    assert done.returncode == -number
    assert done.stdout.startswith(f"exit code: {128 + number} (")
    assert done.stdout.endswith("last words\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command(variables, shop, number):
    command = [SPECMETER, "diet", "--", sys.executable, "-c", COUNTING, str(int(number))]
    with subprocess.Popen(
        command,
        env=variables,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        wait_for_log(shop, "waiting")
        process.send_signal(number)
    assert process.returncode == 7


def test_ctrl_c_reaches_the_command_once(variables, shop):
    command = [SPECMETER, "diet", "--", sys.executable, "-c", COUNTING, str(int(signal.SIGINT))]
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        command, env=variables, preexec_fn=lambda: os.login_tty(terminal)
    ) as diet:
        wait_for_log(shop, "waiting")
        os.write(keyboard, b"\x03")
    os.close(keyboard)
    os.close(terminal)
    assert diet.returncode == 7


def test_a_process_left_running_is_neither_waited_for_nor_cut_off(variables, shop):
    waits = "for n in $(seq 600); do [ -e go ] && break; sleep 0.1; done"
    done = shell(variables, f"({waits}; echo later) & echo started")
    assert done.stdout.endswith("started\n")
    (shop / "go").touch()
    wait_for_log(shop, "started\nlater\n")


def test_memory_does_not_grow_with_the_output(variables):
    limited = 'ulimit -d 120000; exec "$0" diet -- head -c 200000000 /dev/zero'
    done = subprocess.run(
        ["sh", "-c", limited, SPECMETER], env=variables, capture_output=True, text=True
    )
    size = log(done).stat().st_size
    log(done).unlink()
    assert (done.returncode, size) == (0, 200_000_000)


def test_a_full_disk_spoils_neither_the_command_nor_its_tail(variables):
    limited = 'ulimit -f 8; exec "$0" diet -- seq 100000'
    printed = subprocess.check_output(["sh", "-c", limited, SPECMETER], env=variables, text=True)
    assert "the file is incomplete" in printed
    assert printed.endswith("\n100000\n")


def test_a_missing_command_exits_127(variables, shop):
    done = specmeter(variables, "diet", "--", "no-such-command")
    assert (done.returncode, list(shop.rglob("*.log"))) == (127, [])
    assert "cannot run 'no-such-command'" in done.stderr


@pytest.mark.parametrize(("size", "status"), [(304_000, 0), (304_004, 1)])
def test_instructions_are_limited_to_76000_tokens_of_4_bytes(variables, shop, size, status):
    (shop / "AGENTS.md").write_text("x" * size)
    done = specmeter(variables, "diet", "--instructions", "--format=json")
    row = {"agent": "codex", "file": "AGENTS.md", "bytes": size, "tokens": size // 4}
    assert row in json.loads(done.stdout)
    assert row | {"agent": "claude-code"} in json.loads(done.stdout)  # For want of a CLAUDE.md.
    assert done.returncode == status


@claude_code.needs_claude
def test_claude_codes_model_gets_the_tail_through_the_hook(tmp_path, shop):
    (shop / "Makefile").write_text("long:\n\t@seq 5000\nhuge:\n\t@seq 50000\n")
    steps = [("Bash", {"command": command}) for command in ("make long", "make huge", "seq 999")]
    requests = []

    class Listening(claude_code.messages_api({"JOB": steps}, [])):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.rfile = io.BytesIO(requests[-1])
            super().do_POST()

    with serve(tmp_path) as server, loopback.serving(Listening) as api:
        server.home.settings.write_text("[diet]\nhook = true\n")
        specmeter(server.env, "setup", "claude-code", "--endpoint", server.http_url)
        claude_code.run("JOB", cwd=shop, environment=server.env, api=api)
        long, huge, asked_for = (
            block["content"]
            for message in json.loads(requests[-1])["messages"]
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "tool_result"
        )
        assert len(requests) == 4
        for shown, last in ((long, 5000), (huge, 50000)):
            assert shown.split()[-51:] == ["bytes:", *map(str, range(last - 49, last + 1))]
        assert len(asked_for.split()) == 999
        server.wait_until_loaded()
        rows = reader.query(server.home, f"{RECORDED} order by started_at").rows
    assert [row[:3] for row in rows] == [("SPEC-AUTH-001", "main", n) for n in (6827, 586)]
