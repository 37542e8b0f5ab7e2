"""The parsers against real agents' files, whose true counts the scripted API recorded."""

import getpass
import json
import random
import shutil
from collections import Counter

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from specmeter.collector import transcripts
from specmeter.collector.transcripts import files
from specmeter.instrumentation import names
from tests.support.transcripts import CORPUS, events, points, values

CASES = sorted(path.name for path in CORPUS.iterdir())
# Calls that have no row: titles and /btw, and Gemini's routing.
UNRECORDED = {"claude-code-interactive": 2, "gemini-cli-subagent": 2}


def expected(case):
    return json.loads((CORPUS / case / "expected.json").read_text())


def originals(case, name):
    return [e for e in events(transcripts.read(CORPUS / case), name) if names.IS_COPY not in e]


@pytest.mark.parametrize("case", CASES)
def test_every_recorded_call_comes_once_with_its_counts_and_agent(case):
    threads = {
        thread[names.THREAD_ID]: thread.get(names.AGENT_NAME, "subagent")
        for thread in sorted(
            originals(case, names.THREAD_EVENT), key=lambda e: names.AGENT_NAME in e
        )
    }
    has_output = "output_tokens" not in expected(case)["not_on_the_wire"]
    found = Counter(
        (
            call[names.RESPONSE_MODEL],
            threads.get(call.get(names.THREAD_ID, call[names.CONVERSATION_ID]), "main"),
            call[names.INPUT_TOKENS],
            call[names.CACHE_READ_TOKENS],
            call.get(names.CACHE_WRITE_TOKENS, 0),
            call.get(names.CACHE_WRITE_LONG_TOKENS, 0),
            has_output and (call[names.OUTPUT_TOKENS], call[names.REASONING_TOKENS]),
        )
        for call in originals(case, names.CALL_EVENT)
    )
    true = Counter(
        (
            call["model"],
            call["agent"],
            call["input_tokens"] + call["cache_read_tokens"] + call["cache_write_tokens"],
            call["cache_read_tokens"],
            call["cache_write_tokens"],
            call["cache_write_1h_tokens"],
            has_output and (call["output_tokens"], call["reasoning_tokens"]),
        )
        for call in expected(case)["calls"]
    )
    assert not found - true
    assert (true - found).total() == UNRECORDED.get(case, 0)


@pytest.mark.parametrize("case", CASES)
def test_tool_calls_and_places(case):
    tools = originals(case, names.TOOL_EVENT)
    assert len(tools) == expected(case)["tool_calls"]
    assert all(tool[names.TOOL_ARGUMENTS_SIZE] and tool[names.TOOL_RESULT_SIZE] for tool in tools)
    branch = None if case.startswith("gemini") else "feature/SPEC-AUTH-001"
    assert {call.get(names.BRANCH) for call in originals(case, names.CALL_EVENT)} == {branch}
    placed = tools + originals(case, names.CONTEXT_EVENT)
    assert {(e[names.REPOSITORY], e.get(names.BRANCH)) for e in placed} == {("shop", branch)}


@pytest.mark.parametrize("case", CASES)
def test_no_content_leaves(case):
    sent = b"".join(request.body for request in transcripts.read(CORPUS / case))
    for content in (b"JOB-", b"auth.py", b"git status", b"/home/dev", b"text removed", b"T-17"):
        assert content not in sent


@pytest.mark.parametrize("case", CASES)
def test_a_file_that_grows_by_any_steps_gives_the_same_records(case, tmp_path):
    shutil.copytree(CORPUS / case, tmp_path / case)
    steps, out = random.Random(case), {}
    for path in sorted((tmp_path / case).rglob("*.jsonl*")):
        whole, size, cursor = path.read_bytes(), 0, None
        while size < len(whole):
            size += steps.randrange(1, 1500)
            path.write_bytes(whole[:size])
            if reading := files.read(path, cursor, out):
                assert not reading.damaged_lines
                cursor = reading.cursor
    pieces = [request for records in out.values() for request in records.requests()]
    at_once = list(transcripts.read(CORPUS / case))
    assert sorted(map(str, points(pieces))) == sorted(map(str, points(at_once)))

    final, pieced = events(at_once), events(pieces)
    assert all(pieced.count(event) == final.count(event) for event in final)
    # The rest are early views: a tool before its result, a message before its last count.
    for early in (event for event in pieced if event not in final):
        key = names.TOOL_CALL_ID if early["event"] == names.TOOL_EVENT else names.RESPONSE_ID
        late = next(event for event in final if event.get(key) == early[key])
        assert late["time"] == early["time"]
        assert late.get(names.OUTPUT_TOKENS, 0) >= early.get(names.OUTPUT_TOKENS, 0)


def test_a_fork_marks_its_copies_and_gives_them_their_first_time():
    requests = list(transcripts.read(CORPUS / "claude-code-resume-fork-compact"))
    calls = events(requests, names.CALL_EVENT)
    times = {c.get(names.RESPONSE_ID): c["time"] for c in calls if names.IS_COPY not in c}
    copies = [call for call in calls if names.IS_COPY in call]
    assert [copy["time"] for copy in copies] == [times[c[names.RESPONSE_ID]] for c in copies]
    assert len(copies) == 3
    assert [call[names.PURPOSE] for call in calls if names.PURPOSE in call] == ["compaction"]
    assert {point["start"] for point in points(requests)} == {1798881003495 * 10**6}


def test_only_an_old_release_needs_the_parents_summary():
    (summary,) = originals("claude-code-2.1.92", names.CALL_SUMMARY_EVENT)
    assert summary[names.AGENT_NAME] == "manager-develop"
    assert (summary[names.INPUT_TOKENS], summary[names.OUTPUT_TOKENS]) == (263 + 2798 + 7389, 344)
    assert (
        sum(c[names.OUTPUT_TOKENS] for c in originals("claude-code-2.1.92", names.CALL_EVENT))
        == 2076
    )
    assert not originals("claude-code-all-signals", names.CALL_SUMMARY_EVENT)


def test_session_totals_hold_the_calls_that_have_no_row():
    requests = list(transcripts.read(CORPUS / "claude-code-interactive"))
    totals = {point[names.TOKEN_TYPE]: point["value"] for point in points(requests)}
    calls = expected("claude-code-interactive")["calls"]
    for kind in ("input", "cache_read", "cache_write", "output", "reasoning"):
        assert totals[kind] == sum(call[f"{kind}_tokens"] for call in calls)
    assert totals["cache_write_long"] == sum(call["cache_write_1h_tokens"] for call in calls)

    (resource,) = ExportMetricsServiceRequest.FromString(requests[-1].body).resource_metrics
    assert values(resource.resource.attributes) == {
        "service.name": "claude-code",
        names.USER: getpass.getuser(),
    }
    (scope,) = resource.scope_metrics
    assert scope.scope.name == "specmeter.transcript.claude-code"
    assert scope.metrics[0].name == names.SESSION_TOKENS_METRIC
    assert scope.metrics[0].sum.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE
    assert scope.metrics[0].sum.is_monotonic


@pytest.mark.parametrize(
    ("case", "tool"),
    [("claude-code-all-signals", "lookup"), ("gemini-cli-subagent", "mcp_tickets_lookup")],
)
def test_mcp_tools_name_their_server(case, tool):
    tools = [e for e in originals(case, names.TOOL_EVENT) if names.MCP_SERVER in e]
    assert [(e[names.MCP_SERVER], e[names.TOOL_NAME]) for e in tools] == [("tickets", tool)]
