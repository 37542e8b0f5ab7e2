import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from specmeter.warehouse import reader
from tests.support import server

EXAMPLE = Path(__file__).parents[2] / "examples" / "review_agent.py"


def test_the_examples_cost_appears_under_its_spec(tmp_path):
    with server.serve(tmp_path, env={"SPECMETER_TOKEN": "0123456789abcdef" * 2}) as running:
        billed = Decimal(0)
        for protocol, url in (("http/protobuf", running.http_url), ("grpc", running.grpc_url)):
            export = {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
            done = subprocess.run(
                [sys.executable, EXAMPLE], env=running.env | export, capture_output=True, text=True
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
