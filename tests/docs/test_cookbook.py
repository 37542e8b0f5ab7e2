"""Each answer, in a stock DuckDB shell nine hours from UTC, against sums worked out apart.

A million tokens cost $2 as input and $10 as output on Sonnet, and half that on Haiku.
"""

import csv
import datetime as dt
import os
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from specmeter.instrumentation import names
from specmeter.warehouse.home import Home
from tests.support.pages import DOCS, blocks
from tests.support.server import environment
from tests.support.shell import SPECMETER
from tests.support.telemetry import NOON, SONNET, span, tool, usage
from tests.support.warehouse import opened

PAGE = DOCS / "cookbook.md"
PATH = f"{Path(SPECMETER).parent}:{os.environ['PATH']}"
SHELL = os.environ.get("SPECMETER_TEST_DUCKDB_SHELL") or shutil.which("duckdb", path=PATH)
pytestmark = pytest.mark.skipif(not SHELL, reason="the DuckDB shell is not on PATH")

HAIKU, K = "claude-haiku-4-5", 1000
NOW = dt.datetime.now(dt.UTC).replace(minute=0, second=0, microsecond=0)
# Inside the last week in UTC, but outside it for a query that took the shell's time zone.
EDGE = NOW - dt.timedelta(days=7, hours=-4)
LAST_WEEK, YESTERDAY = NOW - dt.timedelta(days=10), NOW - dt.timedelta(days=1)


def call(label, user, when, tokens, more=None, *, after=0, **options):
    who = {
        "spec.id": f"SPEC-{user.upper()}-001",
        names.AGENT_NAME: "coder",
        names.CONVERSATION_ID: label[0],
    }
    at = (when - NOON).total_seconds() + after
    attributes = tokens | who | {"gen_ai.provider.name": "anthropic"} | (more or {})
    return span(label, attributes, trace=label, at=at, resource={names.USER: user}, **options)


OLD, NEW = {names.AGENT_VERSION: "1"}, {names.AGENT_VERSION: "2"}
TIMEOUT = {names.ERROR_TYPE: "timeout"}
SEARCH = tool("search") | {names.MCP_SERVER: "wiki"}
SIMULATED = [
    call("a1", "ann", LAST_WEEK, usage(0, 10 * K, id="a1"), OLD),
    call("b1", "ann", EDGE, usage(100 * K, 10 * K, id="b1"), NEW, lasts=2),
    call("c1", "ann", EDGE, usage(50 * K, 30 * K, id="c1"), NEW, after=20, lasts=8),
    call("d1", "ann", EDGE, usage(), NEW | TIMEOUT, after=120, lasts=30, error=True),
    # The cache lives five minutes, so the second call writes again what the first did.
    call("e1", "bob", YESTERDAY, usage(40 * K, 0, read=0, write=40 * K, id="e1", model=HAIKU)),
    call(
        "e2",
        "bob",
        YESTERDAY,
        usage(40 * K, 2 * K, read=0, write=40 * K, id="e2", model=HAIKU),
        after=900,
    ),
    call("f1", "bob", YESTERDAY, usage(70, 7, id="f1", model="unheard-of")),
    call("t1", "bob", YESTERDAY, SEARCH, lasts=3),
    call("t2", "bob", YESTERDAY, SEARCH, TIMEOUT, after=5, lasts=9, error=True),
    call("t3", "bob", YESTERDAY, tool("read"), after=20),
]
ANSWERS = [
    "ann,coder,0.7,0.1,0.6 | bob,coder,0.11,0,0.11",
    "SPEC-ANN-001,0.8,0 | SPEC-BOB-001,0.11,77",
    f"c,{EDGE:%F %H:00:20},1,50000,0.4 | b,{EDGE:%F %T},1,100000,0.3"
    f" | e,{YESTERDAY:%F %T},2,40000,0.11 | a,{LAST_WEEK:%F %T},1,0,0.1"
    f" | f,{YESTERDAY:%F %T},1,70,NULL",
    f"anthropic,{SONNET},3,{1 / 3},timeout,30000 | anthropic,{HAIKU},2,0,NULL,1000"
    " | anthropic,unheard-of,1,0,NULL,1000",
    f"{SONNET},2,150000,40000 | {HAIKU},1,40000,2000 | unheard-of,1,70,7",
    f"coder,1,1,0,0.1 | coder,2,3,{1 / 3},0.35",
    # 40,000 tokens at $1.25 to write, against $0.10 to read.
    f"{YESTERDAY:%F},coder,idle_expiry,1,0.046",
    "wiki,search,2,1,9000 | NULL,read,1,0,1000",
    f"app,ann,{EDGE:%F %H:02:30}",
    f"c1,{SONNET},0.4,exact,2,10 | b1,{SONNET},0.3,exact,2,10 | a1,{SONNET},0.1,exact,2,10"
    f" | e2,{HAIKU},0.06,assumed,1,5 | e1,{HAIKU},0.05,assumed,1,5"
    " | f1,unheard-of,NULL,unpriced,NULL,NULL",
]


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cookbook")
    with opened(Home(folder / "home")) as warehouse:
        warehouse.load(*SIMULATED)
    return environment(folder, TZ="Asia/Tokyo", PATH=f"{Path(SHELL).parent}:{PATH}")


def values(lines):
    return [
        [Decimal(v) if v.replace(".", "").isdigit() else v for v in row]
        for row in csv.reader(lines)
    ]


@pytest.mark.parametrize(
    ("query", "answer"), list(zip(blocks(PAGE, "sql"), ANSWERS, strict=True)), ids=range(1, 11)
)
def test_the_answer(variables, query, answer):
    path = Path(variables["SPECMETER_HOME"], "warehouse.duckdb")
    command = [SHELL, "-readonly", "-csv", "-noheader", path, query]

    printed = subprocess.check_output(command, env=variables, text=True)

    assert values(printed.splitlines()) == values(answer.split(" | "))


def test_the_commands(variables, tmp_path):
    script = "".join(blocks(PAGE, "bash"))

    printed = subprocess.check_output(
        ["bash", "-ec", script], env=variables, cwd=tmp_path, text=True
    )

    assert '"cost_usd": "0.8"' in printed
    assert (tmp_path / "calls.csv").read_text().count("\n") == 1 + 6
    assert (tmp_path / "out/usage.parquet").exists()
