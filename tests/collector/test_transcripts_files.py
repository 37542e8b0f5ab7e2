"""Cursors, damaged files, batches and watching."""

import json
import os
import threading
import time

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specmeter.collector import transcripts
from specmeter.collector.transcripts import files, sweep, wire
from specmeter.collector.transcripts.cursors import Cursors
from specmeter.instrumentation import names
from specmeter.warehouse import inbox
from tests.support.transcripts import CORPUS, answer, claude, events, write


def one_pass(home, folder, deliver=None):
    """Read what is new. Gives the requests and the summary."""
    requests, summary, cursors = [], sweep.Summary(), Cursors(home)
    waiting = list(sweep.changed(files.walk(folder, summary.fail), cursors.known(), summary))
    sweep.run(waiting, cursors, deliver or requests.extend, summary)
    return requests, summary


def ids(requests):
    return [call[names.RESPONSE_ID] for call in events(requests, names.CALL_EVENT)]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(st.lists(st.text(min_size=1) | st.integers(-(2**63), 2**63 - 1) | st.booleans()))
def test_the_protobuf_library_reads_back_what_is_written(items):
    attributes = {f"key{n}": item for n, item in enumerate([*items, "long" * 9000])}
    out = wire.Records("agent")
    out.event("name", 5, b"", {**attributes, "absent": None})
    assert repr(events(out.requests())) == repr([{"event": "name", "time": 5, **attributes}])


def test_only_new_rows_are_read_and_a_half_written_one_waits(home, tmp_path):
    path = write(tmp_path / "t/a.jsonl", [answer(1, "m1")])
    second = json.dumps(answer(2, "m2"))
    append(path, second[:50])
    requests, summary = one_pass(home, path)
    assert (ids(requests), summary.unfinished, summary.damaged_lines) == (["m1"], 1, 0)
    assert one_pass(home, path)[1].unchanged == 1
    append(path, second[50:])
    requests, summary = one_pass(home, path)
    assert (ids(requests), summary.size) == (["m2"], len(second))


@pytest.mark.parametrize("replacement", [["n1"], ["n1", "n2"], ["m1", "n2", "n3"]])
def test_a_truncated_or_replaced_file_is_read_from_its_start(home, tmp_path, replacement):
    path = write(tmp_path / "t/a.jsonl", [answer(1, "m1"), answer(1, "m2")])
    os.utime(path, (1, 1))
    one_pass(home, path)
    write(path, [answer(1, name) for name in replacement])
    assert ids(one_pass(home, path)[0]) == replacement


def test_cursors_stay_put_when_delivery_fails(home, tmp_path):
    path = write(tmp_path / "t/a.jsonl", [answer(1, "m1")])

    def fail(requests):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        one_pass(home, path, fail)
    assert ids(one_pass(home, path)[0]) == ["m1"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"type":"assistant","mess', "not JSON"),
        ("\0" * 20, "not JSON"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("[]", "Expected `object`"),
        (json.dumps(answer(1, "m", output_tokens="many")), "output_tokens"),
        (json.dumps(answer(1, "m", output_tokens=10**30)), "output_tokens"),
        (json.dumps(answer(1, "m", timestamp="0001-01-01T00:00:00Z")), "no usable time"),
        ("x" * 2_500_000, "longer than 1 MB"),
    ],
    ids=range(8),
)
def test_a_damaged_line_is_reported_and_the_rest_loads(home, tmp_path, monkeypatch, line, reason):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 1 << 20)
    path = write(tmp_path / "t/a.jsonl", [answer(1, "m1")])
    append(path, f"{line}\n{json.dumps(answer(2, 'm2'))}\n")
    requests, summary = one_pass(home, path)
    assert (ids(requests), summary.damaged_lines) == (["m1", "m2"], 1)
    assert summary.damage[0].startswith(f"{path}:2: ")
    assert reason in summary.damage[0]


def test_half_a_surrogate_pair_and_unknown_rows_are_no_damage(home, tmp_path):
    rows = [
        claude("user", 0, {"content": "cut \ud83d"}),
        {"type": "novel", "sessionId": "session", "message": "text", "timestamp": 5},
        answer(1, "m1", content=[{"type": "text", "text": "\udc00"}]),
    ]
    requests, summary = one_pass(home, write(tmp_path / "t/a.jsonl", rows))
    assert (ids(requests), summary.damaged_lines) == (["m1"], 0)


@pytest.mark.parametrize(
    "case", ["claude-code-interactive", "codex-all-signals", "gemini-cli-traces-resume"]
)
def test_a_file_saved_on_windows_reads_the_same(tmp_path, case):
    (source,) = (CORPUS / case).rglob("*.jsonl")
    saved = tmp_path / source.relative_to(CORPUS)
    saved.parent.mkdir(parents=True)
    saved.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert list(transcripts.read(saved)) == list(transcripts.read(source))


def test_links_that_loop_and_pipes_do_not_hang_the_walk(tmp_path):
    write(tmp_path / "a.jsonl", [answer(1, "m1")])
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.jsonl")
    assert ids(transcripts.read(tmp_path)) == ["m1"]


def test_a_large_file_is_read_in_turns(home, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "READ_BYTES", 1000)
    path = write(tmp_path / "t/a.jsonl", [answer(1, f"m{n}") for n in range(40)])
    requests, summary = one_pass(home, path)
    assert len(requests) > 5
    assert ids(requests) == [f"m{n}" for n in range(40)]
    assert (summary.read, summary.size) == ({"claude-code": 1}, path.stat().st_size)


def test_worker_processes_give_what_one_process_does(home, monkeypatch):
    monkeypatch.setattr(sweep, "_BATCH_BYTES", 20_000)
    requests, _ = one_pass(home, CORPUS)
    assert sorted(map(str, events(requests))) == sorted(map(str, events(transcripts.read(CORPUS))))


def test_watching_posts_new_files_and_new_rows(home, tmp_path, monkeypatch):
    for variable in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "user"))
    monkeypatch.setattr(transcripts, "_POLL_SECONDS", 0.01)

    def wait_for(expected):
        for _ in range(2000):
            posted = ids(request for file in inbox.waiting(home) for request in inbox.read(file))
            if len(posted) >= len(expected):
                break
            time.sleep(0.01)
        assert posted == expected

    stop = threading.Event()
    watcher = threading.Thread(target=transcripts.watch, args=(home, stop))
    watcher.start()
    try:
        path = write(tmp_path / "user/projects/shop/a.jsonl", [answer(1, "m1")])
        wait_for(["m1"])
        append(path, json.dumps(answer(2, "m2")) + "\n")
        wait_for(["m1", "m2"])
    finally:
        stop.set()
        watcher.join()


def test_a_compressed_rollout_reads_like_the_plain_one(home, tmp_path):
    (source,) = (CORPUS / "codex-all-signals").rglob("*.jsonl")
    packed = tmp_path / f"{source.name}.zst"
    packed.write_bytes(pyarrow.compress(source.read_bytes(), "zstd", asbytes=True))
    assert one_pass(home, packed)[0] == list(transcripts.read(source))

    packed.write_bytes(packed.read_bytes()[:-500])
    (failure,) = one_pass(home, packed)[1].failures
    assert failure.startswith(f"{packed}: Truncated")
