"""Damaged copies of the corpus, through the parsers that are ours.

A parser may refuse with a `SpecmeterError`. It may raise nothing else, and the loader must take
all that it lets through. `$SPECMETER_TEST_ROUNDS` makes the run longer.
"""

import contextlib
import io
import json
import os
import random
import re
import sys

import pytest
from google.protobuf.message import Message
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from specmeter.collector import otlp, otlp_files, transcripts
from specmeter.instrumentation import hook, posting
from specmeter.warehouse.bills import reading
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.errors import SpecmeterError
from tests.support.corpus import CORPUS

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("SPECMETER_TEST_ROUNDS", 1))))

MESSAGES = {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}
ODD = [
    *b'null true 0 -1 0.5 1e308 1e999 NaN "" "0" "NaN" [] {} [null] [[]]'.split(),
    *(rb'"\ud800"', rb'"\u0000"'),
    *(b"%d" % number for number in (2**31, 2**63 - 1, 2**63, 2**64, -(2**63), 10**40)),
    *(b'"0001-01-01T00:00:00+14:00"', b'"9999-12-31T23:59:59Z"', b'"1969-12-31"', b"\xff", b""),
    b"[" * 2000 + b"]" * 2000,
]
VALUE = re.compile(rb'"(?:[^"\\\n]|\\.)*"(?!:)|(?<=[:,])\s?[-\d][\d.TZ:-]*|(?<=,)[\w .$-]+')


def damage(content, chance):
    """Mostly odd values in place of sound ones, since those get past the syntax."""
    values = [found.span() for found in VALUE.finditer(content)]
    count = min(len(values), chance.choice([1, 1, 3, 1 + len(values) // 50]))
    for start, end in sorted(chance.sample(values, count), reverse=True):
        content = content[:start] + chance.choice(ODD) + content[end:]
    if chance.random() < 0.3:
        start, other = chance.randrange(len(content)), chance.randrange(len(content))
        patch = chance.choice([b"", chance.randbytes(2), content[other : other + 200]])
        content = content[:start] + patch + content[start + chance.choice([0, 1, 50, 10**9]) :]
    return content


def damaged(patterns, count, chance, folder):
    """Copies under their own names. After a failure, the folder holds the one that caused it."""
    found = [path for pattern in patterns for path in sorted(CORPUS.glob(pattern))]
    for source in chance.choices([p for p in found if p.name != "expected.json"], k=count):
        path = folder / source.name
        path.write_bytes(damage(source.read_bytes(), chance))
        yield path
        path.unlink()


def distort(message, chance):
    """Set some fields to the extremes that their types allow."""
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                distort(inner, chance)
        elif not field.is_repeated and chance.random() < 0.03:
            extremes = {
                int: [0, -1, 2**31 - 1, 2**63 - 1, -(2**63), 2**64 - 1],
                float: [-1.0, 1e308, float("inf"), float("nan")],
                str: ["", "\0", "-1", "9" * 40, "1e999", "{", "[[]]", '{"usage": 1}', "é" * 600],
                bytes: [b"", b"\1", bytes(8), b"\xff" * 40],
            }
            with contextlib.suppress(ValueError):  # Out of this field's range.
                setattr(message, field.name, chance.choice(extremes.get(type(value), [True])))


def load(warehouse, requests):
    assert requests
    for request in requests:
        otlp.to_request(*request, is_json=False)
    warehouse.load(*requests)
    assert warehouse.rows("select reason from set_aside where signal = 'unreadable'") == []
    assert warehouse.value("select count(*) from calls") > 0


def test_otlp(warehouse, tmp_path, seed):
    chance, requests, refusals = random.Random(seed), [], 0
    for path in damaged(["otlp/*/*.*.json"], 120, chance, tmp_path):
        try:
            otlp_files.recognises(path)
            requests += otlp_files.read(path)
        except SpecmeterError:
            refusals += 1
    for path in chance.sample(sorted(CORPUS.glob("otlp/*/*.pb")), 60):
        signal = path.suffixes[0][1:]
        message = MESSAGES[signal].FromString(path.read_bytes())
        distort(message, chance)
        requests.append(otlp.to_request(signal, message.SerializeToString(), is_json=False))
    assert refusals
    load(warehouse, requests)


def test_transcripts(warehouse, tmp_path, seed):
    paths = damaged(["transcripts/**/*.json*"], 150, random.Random(seed), tmp_path)
    load(warehouse, [request for path in paths for request in transcripts.read(path)])


def test_bills(tmp_path, seed):
    outcomes = set()
    for path in damaged(["bills/*"], 60, random.Random(seed), tmp_path):
        try:
            reading.read(path, Options())
            outcomes.add("read")
        except SpecmeterError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_hook_never_fails_or_stops_the_agent(tmp_path, monkeypatch, capsys, seed):
    sent = []
    monkeypatch.setenv("SPECMETER_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(posting, "detach", lambda *jobs: None)
    monkeypatch.setattr(hook, "_post_detached", lambda endpoint, body, *_: sent.append(body))
    monkeypatch.chdir(tmp_path)
    for path in damaged(["hooks/[A-Z]*.json"], 300, random.Random(seed), tmp_path):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
        hook.main([])
        assert json.loads(capsys.readouterr().out or "{}") == {}
    assert sent
    for body in sent:
        otlp.to_request("logs", body, is_json=True)
