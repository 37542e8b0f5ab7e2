import json
import os
import pty
import select
import signal
import subprocess
import time

import pytest

from tests.support import shell
from tests.support.server import environment


@pytest.fixture
def variables(tmp_path, blank_home):
    return environment(tmp_path, blank_home, TZ="Asia/Tokyo")


def test_stored_times_compare_as_utc_and_like_named_columns_are_all_kept(variables):
    query = "select timestamp '2026-12-10 12:00' = timestamptz '2026-12-10 12:00Z' as a, 2 as a"

    answer = shell.specmeter(variables, "sql", query, "--format=json")

    assert json.loads(answer.stdout) == [{"a": True, "a:1": 2}]


def test_ctrl_c_in_the_shell_ends_the_query_and_not_the_shell(variables):
    keyboard, terminal = pty.openpty()

    def shown(until):
        text = b""
        while until not in text:
            assert select.select([keyboard], [], [], 60)[0], text
            text += os.read(keyboard, 4096)
        return text

    with subprocess.Popen(
        [shell.SPECMETER, "sql"], env=variables, stdin=terminal, stdout=terminal, stderr=terminal
    ) as process:
        try:
            shown(b"specmeter> ")
            os.write(keyboard, b"select sum(hash(range)) from range(1_000_000_000_000);\n")
            shown(b"000);")
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            shown(b"specmeter> ")
            os.write(keyboard, b"explain select 1;\n")
            assert rb"\n" not in shown(b"Scan")
        finally:
            process.kill()
    os.close(keyboard), os.close(terminal)


def test_a_mistyped_command_or_path_is_named(variables, tmp_path):
    (tmp_path / "file").touch()

    assert "Did you mean" in shell.specmeter(variables, "exprot").stderr
    refused = shell.specmeter(variables, "export", tmp_path / "file/out/usage.csv")
    assert refused.stderr == f"Error: {tmp_path}/file/out: Not a directory.\n"
