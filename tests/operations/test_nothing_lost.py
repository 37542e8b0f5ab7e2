"""A real server in trouble. Whatever it acknowledged is in the warehouse afterwards, once."""

import contextlib
import errno
import http.client
import itertools
import os
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from specmeter.collector import loader
from specmeter.warehouse import inbox, jobs, reader
from specmeter.warehouse.home import Home
from tests.support import numbered
from tests.support.numbered import CALLS, PROTOBUF, assert_loaded_once
from tests.support.server import about, request, serve, wait_for
from tests.support.shell import specmeter
from tests.support.warehouse import age

SEEDS = range(int(os.environ.get("SPECMETER_TEST_ROUNDS", 1)))
SUMS = """
    select (select count(*) from spans), (select count(*) from calls),
        (select coalesce(sum(uncached_input_tokens), 0) from usage),
        (select coalesce(sum(uncached_input_tokens), 0) from spec_usage)
"""


def offer(url, number):
    """The status with which a request is answered, or None if it is not."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        return request(f"{url}/v1/traces", numbered.body(number), PROTOBUF).status


class Traffic:
    """Senders that try again as exporters do, and a stock DuckDB client that keeps reading."""

    def __init__(self, home):
        self.home, self.url, self.acknowledged, self.seen = home, None, [], 0
        self._numbers, self.ending = itertools.count(), threading.Event()

    def send(self, chance):
        while not self.ending.wait(0.1):
            is_resend = self.acknowledged and chance.random() < 0.3
            number = chance.choice(self.acknowledged) if is_resend else next(self._numbers)
            wait_for(lambda number=number: offer(self.url, number) == 200)
            self.acknowledged.append(number)

    def read(self):
        while not self.ending.wait(0.2):
            with duckdb.connect() as client:
                client.execute(f"attach '{self.home.warehouse}' as w (read_only); use w")
                sums = client.execute(SUMS).fetchone()
            assert len(set(sums)) == 1, "a batch is half applied"
            assert sums[0] % CALLS == 0, "a request is half applied"
            assert sums[0] >= self.seen, "published records went away"
            self.seen = sums[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_kill_9_at_any_moment_loses_and_doubles_nothing(tmp_path, home, seed):
    chance, traffic = random.Random(seed), Traffic(home)
    victims = ["receiver", "loader", "all"]
    chance.shuffle(victims)

    def await_progress():
        before = traffic.seen
        wait_for(lambda: traffic.seen > before or any(task.done() for task in tasks))

    with contextlib.ExitStack() as servers, ThreadPoolExecutor() as pool:
        server = servers.enter_context(serve(tmp_path, home=home))
        traffic.url = server.http_url
        tasks = [pool.submit(traffic.send, random.Random(f"{seed}-{n}")) for n in range(3)]
        tasks.append(pool.submit(traffic.read))
        try:
            for victim in victims:
                await_progress()
                running = server.children()
                if victim != "receiver":
                    # Most of the loader's time is spent waiting: strike once it has begun to write.
                    files = set(home.data.iterdir())
                    wait_for(lambda files=files: set(home.data.iterdir()) - files)
                time.sleep(chance.uniform(0, 0.2))
                pids = [running[victim]] if victim != "all" else [*running.values()]
                for pid in pids:
                    os.kill(pid, signal.SIGKILL)
                if victim == "all":
                    server.process.kill()
                    server.process.wait()
                    server = servers.enter_context(serve(tmp_path / "again", home=home))
                    traffic.url = server.http_url
                wait_for(lambda pids=pids: not any(about(pid, "cmdline") for pid in pids))
                wait_for(lambda server=server: len(server.children()) == 2)
            await_progress()
        finally:
            traffic.ending.set()
        for task in tasks:
            task.result()
    assert len(set(traffic.acknowledged)) < len(traffic.acknowledged), "nothing was resent"
    assert_loaded_once(home, traffic.acknowledged)


def test_damage_in_the_inbox_is_set_aside_and_the_rest_loads(tmp_path, home):
    requests = [inbox.Request("traces", numbered.body(number)) for number in range(5)]
    inbox.post(home, requests[:1])
    torn = inbox.post(home, requests[1:2])
    torn.write_bytes(torn.read_bytes()[:-9])
    # What a receiver that is killed in mid-write leaves: it was never acknowledged.
    unfinished = inbox.post(home, requests[2:3])
    unfinished.rename(home.inbox / "1-0.otlp.7.partial")
    inbox.post(home, [requests[3], inbox.Request("traces", b"\x0a\x7fCONFIDENTIAL"), requests[4]])

    with serve(tmp_path, home=home) as server:
        wait_for(lambda: not any(home.inbox.iterdir()))
        assert server.log.read_text().count("Set aside") == 2
        assert b"specmeter_set_aside_total 2.0" in request(f"{server.http_url}/metrics").body
        assert "restarting" not in server.log.read_text()
    assert_loaded_once(home, [0, 3, 4])
    aside = reader.query(home, "from set_aside").rows
    assert len(aside) == 2
    assert "CONFIDENTIAL" not in repr(aside) + server.log.read_text()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    try:
        mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk]
        subprocess.run(mount, check=True, capture_output=True)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("this user may not mount a tmpfs, which is the disk to fill")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_a_503_and_both_processes_recover(tmp_path, small_disk):
    with serve(tmp_path, home=Home(small_disk / "home")) as server:
        server.post("traces", numbered.body(0))
        server.wait_until_loaded()
        stopped = server.children()["loader"]
        os.kill(stopped, signal.SIGSTOP)
        server.post("traces", numbered.body(1))
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            (small_disk / "filler").write_bytes(bytes(32 << 20))
        os.kill(stopped, signal.SIGCONT)

        assert offer(server.http_url, 2) == 503
        wait_for(lambda: request(f"{server.http_url}/health").status == 503)
        assert b"specmeter_ready 0.0" in request(f"{server.http_url}/metrics").body
        wait_for(lambda: "the loader ended" in server.log.read_text())
        assert_loaded_once(server.home, [0])
        read = specmeter(server.env, "sql", "select count(*) from calls", "--format", "csv")
        assert read.stdout.split()[-1] == str(CALLS)
        assert "Traceback" not in server.log.read_text() + specmeter(server.env, "rebuild").stderr

        (small_disk / "filler").unlink()
        wait_for(lambda: offer(server.http_url, 2) == 200)
        server.wait_until_loaded()
        assert_loaded_once(server.home, [0, 1, 2])


def test_a_full_disk_is_freed_of_the_files_whose_grace_is_over(small_disk):
    home = Home(small_disk / "home")
    home.create()
    inbox.post(home, [inbox.Request("traces", numbered.body(0))])
    for _ in range(3):
        loader.submit(home, jobs.Rebuild())
    inbox.post(home, [inbox.Request("traces", numbered.body(1))])
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (small_disk / "filler").write_bytes(bytes(32 << 20))
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        loader.drain(home)

    age(home)
    loader.drain(home)

    assert_loaded_once(home, [0, 1])


def test_a_loader_that_falls_behind_holds_senders_off_while_an_import_waits_its_turn(tmp_path):
    (tmp_path / "saved.traces.pb").write_bytes(numbered.body(1) + numbered.body(2))
    with serve(tmp_path) as server, ThreadPoolExecutor() as pool:
        home, stopped = server.home, server.children()["loader"]
        os.kill(stopped, signal.SIGSTOP)
        try:
            server.post("traces", numbered.body(0))
            server.post("traces", numbered.body(1))
            importing = pool.submit(specmeter, server.env, "import", tmp_path / "saved.traces.pb")
            wait_for(lambda: len(inbox.waiting(home)) > 2)
            # A sparse file stands for the rest of a gigabyte.
            backlog = inbox.new_path(home, inbox.REQUESTS_SUFFIX)
            backlog.touch()
            os.truncate(backlog, 1 << 30)
            wait_for(lambda: b"the inbox is full" in request(f"{server.http_url}/health").body)
            assert offer(server.http_url, 3) == 503
            assert not importing.done()
            backlog.unlink()
        finally:
            os.kill(stopped, signal.SIGCONT)
        assert importing.result().returncode == 0
        assert_loaded_once(home, [0, 1, 2])

        second = specmeter(server.env, "serve", "--no-dashboard", "--http-port=0", "--grpc-port=0")
        assert (second.returncode, "already running" in second.stderr) == (1, True)
        wait_for(lambda: offer(server.http_url, 3) == 200)
    assert_loaded_once(home, [0, 1, 2, 3])
