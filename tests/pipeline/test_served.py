"""Captures posted to a running server, read with a stock DuckDB client."""

import duckdb
import pytest

from tests.support import corpus, server

SHAPING = ("claude-code-all-signals", "codex-all-signals", "claude-code-metrics-cumulative")


@pytest.mark.parametrize(
    "case", ["anthropic-sdk", "otel-openai-agents", "mcp-2026-07-28", *SHAPING]
)
def test_a_posted_capture_gives_its_true_counts(tmp_path, case):
    with server.serve(tmp_path) as running:
        running.post_folder(server.CORPUS / case)
        running.wait_until_loaded()

        with duckdb.connect(running.home.warehouse, read_only=True) as stock:
            truth = corpus.expected("otlp", case)
            corpus.check(lambda sql: stock.sql(sql).to_arrow_table().to_pylist(), truth)
