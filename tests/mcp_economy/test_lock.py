import json

import pytest

from specmeter.instrumentation.mcp_economy import lock
from specmeter.instrumentation.mcp_economy.survey import Survey
from tests.support import mcp_canned
from tests.support.mcp_canned import record, rows, tool

BOUNDED, UNBOUNDED = rows("id", "status", maxItems=10), rows("id", "status")
OTHERS = [tool(f"other{n}", record("a", "b")) for n in range(12)]


def changes(before, after):
    locks = (lock.of(Survey("shop", listings=[[*tools, *OTHERS]])) for tools in (before, after))
    return list(lock.regressions(*locks, tolerance=10))


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        ([tool("a", BOUNDED)], [tool("a", UNBOUNDED)], "a: rows became unbounded"),
        ([tool("a", BOUNDED)], [tool("a", UNBOUNDED)], "a: inflation risk rose from low to high"),
        ([tool("a", BOUNDED)], [tool("a", rows("id", maxItems=9_000))], "a: size risk rose"),
        ([tool("a", BOUNDED)], [tool("a")], "a: risk went from low to unknown"),
        ([tool("a")], [tool("a", description="x" * 45)], "a: its definition grew from 27 to 31"),
        ([tool("a"), tool("b")], [tool("b"), tool("a")], "b: the order changed"),
        ([], [tool("a", UNBOUNDED)], "a: new, and rows is unbounded"),
        ([], [tool("a"), tool("b")], "all definitions grew from 348 to 402"),
    ],
)
def test_a_change_for_the_worse_is_named(before, after, line):
    assert [change for change in changes(before, after) if change.startswith(line)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([tool("a", UNBOUNDED)], [tool("a", BOUNDED)]),
        ([tool("a")], [tool("a", UNBOUNDED)]),
        ([tool("a")], [tool("a", description="x" * 40)]),
        ([tool("a"), tool("b"), tool("c")], [tool("a"), tool("c")]),
        ([], [tool("a", BOUNDED)]),
    ],
)
def test_an_improvement_or_a_small_change_passes(before, after):
    assert changes(before, after) == []


def test_write_then_check(mcp, tmp_path):
    tools, path = tmp_path / "tools.json", tmp_path / "specmeter-mcp.lock"
    server = ["--", *mcp_canned.COMMAND, tools]
    tools.write_text(json.dumps([tool("b", BOUNDED), tool("a"), tool("c")]))
    missing = mcp("lock", "--check", *server)
    assert (missing.returncode, "does not exist" in missing.stderr) == (1, True)
    assert mcp("lock", *server).returncode == 0
    written = path.read_text()
    assert json.loads(written)["order"] == ["b", "a", "c"]
    assert str(tmp_path) not in written

    path.write_text(written, encoding="utf-8-sig", newline="\r\n")
    assert mcp("lock", "--check", *server).stdout == "The tools match specmeter-mcp.lock.\n"
    tools.write_text(json.dumps([tool("b", UNBOUNDED), tool("a"), tool("c")]))
    worse = mcp("lock", "--check", *server)
    assert (worse.returncode, "b: rows became unbounded" in worse.stdout) == (1, True)
    assert path.read_text(encoding="utf-8-sig") == written


def test_another_file_is_not_replaced_and_an_unstable_order_is_not_locked(mcp, tmp_path):
    tools = tmp_path / "tools.json"
    tools.write_text(text := json.dumps([tool("a"), tool("b")]))
    run = mcp("lock", "--file", tools, "--", *mcp_canned.COMMAND, tools)
    assert ("not a whole lockfile" in run.stderr, tools.read_text()) == (True, text)
    run = mcp("lock", "--", *mcp_canned.COMMAND, tools, "--rotate")
    assert (run.returncode, "between connections" in run.stdout) == (1, True)
    assert not (tmp_path / "specmeter-mcp.lock").exists()
