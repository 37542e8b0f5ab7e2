import json
import subprocess
import sys
from decimal import Decimal

from specmeter.warehouse import reader
from tests.support import server
from tests.support.pages import ROOT

REVIEW, SPEND_LESS = (ROOT / "examples" / name for name in ("review_agent.py", "spend_less.py"))


def test_the_examples_cost_appears_under_its_spec(tmp_path):
    with server.serve(tmp_path, env={"SPECMETER_TOKEN": "0123456789abcdef" * 2}) as running:
        billed = Decimal(0)
        for protocol, url in (("http/protobuf", running.http_url), ("grpc", running.grpc_url)):
            export = {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
            done = subprocess.run(
                [sys.executable, REVIEW], env=running.env | export, capture_output=True, text=True
            )
            assert (done.returncode, done.stderr) == (0, "")
            billed += Decimal(done.stdout.rpartition("$")[2])
        running.wait_until_loaded()

        def rows(sql):
            return [tuple(row) for row in reader.query(running.home, sql).rows]

        assert rows("select spec_id, agent, cost_usd, cache_read_tokens > 0 from spec_usage") == [
            ("SPEC-AUTH-001", "reviewer", billed, True)
        ]
        assert rows("select cost_basis, count(tools_hash) from calls group by all") == [
            ("exact", 4)
        ]
        assert (
            rows("select spec_id, agent, tool, mcp_server, mcp_protocol_version from tool_calls")
            == [("SPEC-AUTH-001", "reviewer", "read_spec", "specs", "2026-07-28")] * 2
        )


def test_each_lever_lowers_the_metered_cost_of_the_same_job(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, SPEND_LESS, "json"], env=server.environment(tmp_path), cwd=tmp_path
    )
    steps = json.loads(printed)
    before, routed, dieted, staggered = (Decimal(step["metered_usd"]) for step in steps)
    assert [step["metered_usd"] for step in steps] == [step["billed_usd"] for step in steps]
    assert before > routed > dieted > staggered
    # Five followers read 20,000 tokens at Sonnet 5's $0.20 instead of writing them at $2.50.
    assert dieted - staggered == Decimal("0.23")
    assert [path.name for path in tmp_path.iterdir()] == ["user"]
