import datetime as dt
import re
import signal
import subprocess
import sys
from collections import Counter

import pytest

from specmeter.cli.demo import plan, stage, team
from specmeter.cli.demo.provider import Provider, Reply
from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from tests.support import loopback, server

DEMO = [sys.executable, "-m", "specmeter.cli", "demo"]
TOKENS = (
    "uncached_input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_long_tokens",
    "output_tokens",
    "reasoning_tokens",
)
NOW = dt.datetime(2026, 12, 30, 0, 20, tzinfo=dt.UTC)


def test_the_warehouse_equals_the_providers_ledger(tmp_path):
    with server.serve(tmp_path) as running:
        played = team.play(plan.sessions(7, NOW), running.http_url, 7)
        ledger = [entry for entries in played for entry in entries]
        stage.wait_until_loaded(running.home)

    def rows(sql):
        return Counter(map(tuple, reader.query(running.home, sql).rows))

    columns = ("response_id", "provider", "model", *TOKENS, "cost_usd")
    assert rows(f"select spec_id, agent, call_id, {', '.join(columns[1:])} from calls") == Counter(
        (entry.memo["spec_id"], entry.memo["agent"], *(getattr(entry, c) for c in columns))
        for entry in ledger
    )
    # `usage` would also show whatever the token metrics were thought to add.
    sums = [sum(getattr(entry, column) or 0 for entry in ledger) for column in columns[3:]]
    assert list(rows(f"select {', '.join(f'sum({c})' for c in columns[3:])} from usage")) == [
        tuple(sums)
    ]
    assert set(rows("select cost_basis from calls")) == {("exact",), ("unpriced",)}
    assert set(rows("select user_name from calls")) == {(name,) for name in plan.DEVELOPERS}
    assert {entry.provider for entry in ledger} == {"anthropic", "openai", "zai", "in-house"}
    assert len({entry.memo["spec_id"] for entry in ledger} - {None}) == 36
    ((first, last),) = rows("select min(started_at)::date, max(started_at)::date from calls")
    assert (last, 31 <= (last - first).days < 35) == (NOW.date(), True)
    assert max(entry.at + entry.seconds for entry in ledger) < NOW.timestamp()


def test_a_seed_gives_the_same_work_again():
    def ledger(seed):
        with loopback.recording() as sink:
            return list(team.play(plan.sessions(seed, NOW)[:3], sink.url, seed))

    assert ledger(1) == ledger(1) != ledger(2)


@pytest.mark.parametrize(
    ("sends", "last"),
    [
        ([(0, {})], (0, 0, 2001)),
        ([(0, {}), (10, {})], (0, 2000, 1)),
        ([(0, {}), (1, {})], (0, 0, 2001)),
        ([(0, {}), (301, {})], (0, 0, 2001)),
        ([(0, {}), (299, {}), (598, {})], (0, 2000, 1)),
        ([(0, {"cache_control": {"ttl": "1h"}}), (3000, {})], (0, 2000, 1)),
        ([(0, {}), (10, {"model": "claude-opus-5"})], (0, 0, 2001)),
        ([(0, {}), (10, {"tools": ["four"]})], (0, 0, 2002)),
        ([(0, {}), (10, {"cache_control": None})], (2001, 0, 0)),
        ([(0, {"system": "four"}), (10, {"system": "four"})], (2, 0, 0)),
    ],
    ids=[
        "cold",
        "warm",
        "parallel",
        "idle",
        "renewed",
        "hour",
        "model",
        "tools",
        "uncached",
        "short",
    ],
)
def test_the_cache(sends, last):
    provider = Provider("t", iter(at for at, _ in sends).__next__)
    for n, (_, change) in enumerate(sends):
        request = {
            "model": "claude-sonnet-5",
            "system": "four" * 2000,
            "messages": [{"role": "user", "content": str(n)}],
            "cache_control": {"type": "ephemeral"},
        }
        provider.messages(request | change, Reply([], 1))
    assert tuple(getattr(provider.ledger[-1], column) for column in TOKENS[:3]) == last


def test_the_command_fills_a_dashboard_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "tmp").mkdir()
    with loopback.recording() as theirs:
        env = server.environment(
            tmp_path,
            TMPDIR=str(tmp_path / "tmp"),
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=theirs.url,
            OTEL_SDK_DISABLED="true",
        )
        with subprocess.Popen(DEMO, env=env, stdout=subprocess.PIPE, text=True) as demo:
            try:
                text = ""
                while "Ready." not in text and (line := demo.stdout.readline()):
                    text += line
                assert server.request(re.search(r"Dashboard +(\S+)", text)[1] + "/").status == 200
                home = Home(next((tmp_path / "tmp").glob("specmeter-demo-*")))
                cost = reader.query(home, "select sum(cost_usd) from spec_usage").rows[0][0]
                assert f"calls cost ${cost:,.2f}" in text
            finally:
                demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert theirs.requests.empty()
    assert not home.path.exists()
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(("folder", "cause"), [("home", "your real home"), (".", "not empty")])
def test_a_folder_in_use_is_refused(tmp_path, folder, cause):
    command = [*DEMO, "--no-dashboard", "--home", tmp_path / folder]
    done = subprocess.run(command, env=server.environment(tmp_path), capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr) == (1, True)
