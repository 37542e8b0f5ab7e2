"""A file that may not be looked at is an error, and never taken for absent."""

import os
import subprocess

import pytest

from tests.support import server, shell

# Without these rights, file modes bind root too.
AS_ANYONE = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]


@pytest.mark.parametrize(
    ("linked", "command"),
    [
        ("home/specmeter.toml", "budget"),
        ("home/specmeter.toml", "report"),
        ("home/prices.json", "prices claude-sonnet-5"),
        ("user/.claude/settings.json", "setup claude-code --dry-run"),
        ("shop/specmeter.toml", "route"),
        ("shop/.moai/specs/SPEC-A-001/spec.md", "audit"),
    ],
)
def test_a_file_in_a_closed_folder_is_named(tmp_path, home, linked, command):
    (closed := tmp_path / "closed").mkdir(mode=0)
    for folder in ((link := tmp_path / linked).parent, tmp_path / "shop"):
        folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["git", "init", "--quiet", tmp_path / "shop"], check=True)
    link.symlink_to(closed / link.name)
    environment = server.environment(tmp_path, home) | {"HOME": str(tmp_path / "user")}

    ended = subprocess.run(
        [*AS_ANYONE * (os.geteuid() == 0), shell.SPECMETER, *command.split()],
        env=environment,
        cwd=tmp_path / "shop",
        capture_output=True,
        text=True,
    )

    assert ended.returncode == 1
    assert link.name in ended.stderr
    assert "Permission denied" in ended.stderr
    assert "Traceback" not in ended.stderr
