import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from specmeter.warehouse import inbox
from tests.support.server import environment
from tests.support.shell import specmeter

SONNET = "claude-sonnet-4-5"  # $3 in, $0.30 read, $3.75 written and $15 out, a million tokens.
CALLS = [
    # Conversation, agent, model, and how the call names its SPEC.
    ("one", "planner", SONNET, {"spec.id": "SPEC-A-001"}),
    ("two", "coder", SONNET, {"spec.id": "SPEC-A-001"}),
    ("two", "coder", SONNET, {"vcs.ref.head.name": "feature/SPEC-B-001"}),
    ("two", "coder", "in-house", {"vcs.ref.head.name": "feature/SPEC-B-001"}),
    ("three", "coder", "in-house", {"spec.id": "SPEC-C-001"}),
    ("three", "coder", SONNET, {"spec.id": "SPEC-ELSEWHERE-001"}),
]
PLACEHOLDER = "# Progress\n\n## §I Token Accounting\n\n_<pending>_\n"


@pytest.fixture
def specs(tmp_path, home):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for number, (conversation, agent, model, spec) in enumerate(CALLS):
        attributes = spec | {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": model,
            "gen_ai.response.id": f"msg_{number}",
            "gen_ai.conversation.id": conversation,
            "gen_ai.agent.name": agent,
            "gen_ai.usage.input_tokens": 10_000,
            "gen_ai.usage.cache_read.input_tokens": 7000,
            "gen_ai.usage.cache_write.input_tokens": 2000,
            "gen_ai.usage.output_tokens": 500,
        }
        provider.get_tracer("app").start_span("chat", attributes=attributes).end()
    body = encode_spans(exporter.get_finished_spans()).SerializeToString()
    inbox.post(home, [inbox.Request("traces", body)])

    specs = tmp_path / "shop/.moai/specs"
    for letter in "ABCD":
        folder = specs / f"SPEC-{letter}-001"
        folder.mkdir(parents=True)
        (folder / "spec.md").write_text(f"---\ntitle: Part {letter}\nstatus: draft\ntier: S\n---\n")
        (folder / "progress.md").write_text(PLACEHOLDER)
    return specs


def audit(tmp_path, *options):
    return specmeter(environment(tmp_path), "audit", tmp_path / "shop", *options)


def progress(specs, letter):
    return (specs / f"SPEC-{letter}-001/progress.md").read_text()


def test_each_spec_is_listed_and_unknown_is_not_zero(tmp_path, specs):
    rows = json.loads(audit(tmp_path, "--format", "json").stdout)
    assert " ".join(rows[0]) == (
        "spec_id title status tier tokens cache_hit_ratio cost_usd unpriced_tokens"
    )
    # A call: 1,000 x $3 + 7,000 x $0.30 + 2,000 x $3.75 + 500 x $15 = $0.0201.
    assert [list(row.values()) for row in rows] == [
        ["SPEC-A-001", "Part A", "draft", "S", 21_000, 0.7, "0.0402", 0],
        ["SPEC-B-001", "Part B", "draft", "S", 21_000, 0.7, "0.0201", 10_500],
        ["SPEC-C-001", "Part C", "draft", "S", 10_500, 0.7, None, 10_500],
        ["SPEC-D-001", "Part D", "draft", "S", None, None, None, None],
    ]
    assert progress(specs, "A") == PLACEHOLDER


def test_write_fills_in_the_specs_with_usage_once(tmp_path, specs):
    (specs / "SPEC-C-001/progress.md").unlink()
    assert "Updated 2 " in audit(tmp_path, "--write").stderr
    assert progress(specs, "A") == PLACEHOLDER.replace(
        "_<pending>_\n",
        "- tokens_spent: 21000\n"
        "- tokens_input: 2000\n"
        "- tokens_output: 1000\n"
        "- tokens_cache_creation: 4000\n"
        "- tokens_cache_read: 14000\n"
        "- cache_hit_ratio: 0.7000\n"
        "- token_attribution: session-set\n"
        "- token_attribution_confidence: high\n"
        "- token_session_count: 2\n",
    )
    assert progress(specs, "B").endswith("confidence: low\n- token_session_count: 1\n")
    assert not (specs / "SPEC-C-001/progress.md").exists()
    assert progress(specs, "D") == PLACEHOLDER
    assert "Updated 0 " in audit(tmp_path, "--write").stderr


def test_one_bad_file_does_not_hold_up_the_others(tmp_path, specs):
    (specs / "SPEC-A-001/progress.md").write_text("```\n")
    finished = audit(tmp_path, "--write")
    assert finished.returncode == 1
    assert "SPEC-A-001/progress.md" in finished.stderr
    assert "- tokens_spent: 21000\n" in progress(specs, "B")
