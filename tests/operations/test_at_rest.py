"""What is on disk once loaded, and who can read it."""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from specmeter.warehouse.home import Home
from tests.support import corpus, numbered, telemetry
from tests.support.pages import DOCS, blocks
from tests.support.server import serve
from tests.support.shell import specmeter

SAID = ["git status", "JOB-a", "JOB-b", "Five attempts", "/home/dev", "text removed"]
SECRET = "sk-ant-api03-CONFIDENTIAL"
NOBODY, READERS = 65534, 54321
# The interpreter may be in root's own folder, so it changes user only once it has started.
VISITOR = f"""if True:
    import os, sys, duckdb

    home, client = sys.argv[1], duckdb.connect()
    paths = sys.stdin.read().splitlines()
    os.setgroups([int(sys.argv[2])]), os.setgid({NOBODY}), os.setuid({NOBODY})
    assert not any(os.access(path, os.W_OK) for path in paths)
    print(*(os.path.relpath(path, home) for path in paths if os.access(path, os.R_OK)))
    if os.access(home, os.X_OK):
        client.execute(f"attach '{{home}}/warehouse.duckdb' as w (read_only); use w")
        print(client.execute("select count(*) from calls").fetchone()[0])
"""
# All is imported first, since Python may be installed where the other user cannot read it.
DOCTOR = f"""if True:
    import locale, os
    from specmeter.cli.commands.doctor import command
    from specmeter.warehouse import engine, health
    import specmeter.cli.state, specmeter.collector.loader

    engine.model("queries/health")
    os.setgroups([{READERS}]), os.setgid({NOBODY}), os.setuid({NOBODY})
    command([])
"""


def readable(path):
    """A file's bytes and, of Parquet, its values too."""
    content = path.read_bytes()
    if path.suffix == ".parquet":
        columns = pq.read_table(path).to_pydict().values()
        content += "".join(text for column in columns for text in set(map(repr, column))).encode()
    return content


def test_no_content_or_secret_is_anywhere_under_the_home(tmp_path):
    keys = "api_key", "db.password", "http.request.header.authorization", "process.command_line"
    secrets = dict.fromkeys(keys, SECRET) | {"url.full": f"https://me:{SECRET}@api.example"}
    requests = [
        *(request for case in corpus.OTLP_CASES for request in corpus.requests("otlp", case)),
        telemetry.span("span", telemetry.usage(1, 1) | secrets, resource=secrets),
        telemetry.event("event", secrets, body=SECRET, resource=secrets),
        telemetry.point("point", secrets, 1, resource=secrets),
    ]
    sought = [text.encode() for text in (*SAID, SECRET)]
    assert all(any(text in request.body for request in requests) for text in sought)

    with serve(tmp_path) as server:
        for request in requests:
            server.post(*request)
        assert specmeter(server.env, "import", corpus.CORPUS / "transcripts").returncode == 0
        server.wait_until_loaded()
    paths = [server.log, *filter(Path.is_file, server.home.path.rglob("*"))]
    contents = {path.name: readable(path) for path in paths}
    assert any(b"claude-sonnet" in contents[name] for name in contents if "records" in name)
    assert [(name, t) for name, content in contents.items() for t in sought if t in content] == []

    home = server.home
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (home.path, home.inbox, home.warehouse)]
    assert modes == [0o700, 0o700, 0o440]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_a_group_can_be_let_in_to_the_published_files_and_no_others(tmp_path):
    def visit(group):
        paths = "\n".join(map(str, filter(Path.is_file, home.path.rglob("*"))))
        command = [sys.executable, "-c", VISITOR, home.path, str(group)]
        return subprocess.check_output(command, input=paths, text=True).split()

    def load(number):
        server.post("traces", numbered.body(number))
        server.wait_until_loaded()

    # Pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        home = Home(Path(folder, "home"))
        home.create()
        home.settings.write_text('[budgets]\nwebhook = "http://127.0.0.1:9/secret"\n')
        with serve(tmp_path, home=home, env={"SPECMETER_TOKEN": SECRET}) as server:
            load(0)
            setup = "setup", "claude-code", "--endpoint", server.http_url
            assert specmeter(server.env, *setup).returncode == 0
            assert specmeter(server.env, "import", corpus.CORPUS / "otlp/mcp-2025-11-25").stdout
            assert visit(READERS) == []

            (grant,) = [text for text in blocks(DOCS / "operations.md", "bash") if "chgrp" in text]
            grant = grant.replace("analysts", str(READERS))
            subprocess.run(grant, shell=True, env=server.env, check=True)
            load(1)
        assert specmeter(server.env, "rebuild").returncode == 0
        said = subprocess.check_output([sys.executable, "-c", DOCTOR], env=server.env, text=True)
        assert "Arrives" in said
        assert "not checked for another user" in said
        *names, calls = visit(READERS)
        assert int(calls) >= 2 * numbered.CALLS
        others = {n for n in names if not n.startswith("data/") and not n.endswith(".lock")}
        assert others == {"warehouse.duckdb", "manifest.json"}
        assert visit(NOBODY) == []
