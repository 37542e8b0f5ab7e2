"""Rows that usage tools are known to miscount, written out in full."""

import json

import pytest

from specmeter.collector import transcripts
from specmeter.instrumentation import names
from tests.support.transcripts import answer, at, claude, events, points, write

PARENT, CHILD = "01a2d5aa-1000-7000-8000-000000000001", "01a2d5aa-2000-7000-8000-000000000002"
PARENT_TURN, CHILD_TURN = (
    "01a2d5aa-1001-7000-8000-00000000000a",
    "01a2d5aa-2001-7000-8000-00000000000b",
)


def found(folder, name, *keys):
    return [tuple(e.get(key) for key in keys) for e in events(transcripts.read(folder), name)]


def counts(folder, *keys):
    return found(folder, names.CALL_EVENT, names.INPUT_TOKENS, names.OUTPUT_TOKENS, *keys)


def test_a_streamed_message_keeps_its_largest_count_without_a_request_id(tmp_path):
    write(tmp_path / "a.jsonl", [answer(n, "m", 100, out) for n, out in enumerate([1, 80, 1])])
    assert counts(tmp_path, "time") == [(100, 80, 1798880400 * 10**9)]


def test_a_gateway_that_reuses_an_id_still_makes_separate_calls(tmp_path):
    write(
        tmp_path / "a.jsonl",
        [answer(1, "same", 100), answer(2, "same", 200), answer(3, "same", 200, requestId="r")],
    )
    assert counts(tmp_path) == [(100, 10), (200, 10), (200, 10)]


def test_a_gateway_that_knows_the_input_only_at_the_end_makes_one_call(tmp_path):
    write(tmp_path / "a.jsonl", [answer(1, "m", 0, 0), answer(2, "m", 900, 70)])
    assert counts(tmp_path) == [(900, 70)]


def test_counts_that_a_gateway_spells_otherwise_are_read(tmp_path):
    write(tmp_path / "a.jsonl", [answer(1, "m", "900", 70.0)])
    assert counts(tmp_path) == [(900, 70)]


def test_a_side_question_counts_its_own_answer_and_not_the_replay(tmp_path):
    write(tmp_path / "session.jsonl", [answer(1, "m1", 100, requestId="r1")])
    side = {"agentId": "aside_question-1f", "isSidechain": True}
    write(
        tmp_path / "session/subagents/agent-aside_question-1f.jsonl",
        [answer(5, "m1", 100, requestId="r2", **side), answer(6, "m2", 300, **side)],
    )
    assert sorted(counts(tmp_path, names.PURPOSE, names.THREAD_ID)) == [
        (100, 10, None, None),
        (300, 10, "side_question", None),
    ]


def test_an_old_fork_is_known_by_rows_older_than_its_first_prompt(tmp_path):
    queued = {"type": "queue-operation", "timestamp": at(30), "sessionId": "session"}
    write(tmp_path / "a.jsonl", [queued, answer(1, "m1", gitBranch="old"), answer(31, "m2")])
    assert found(tmp_path, names.CALL_EVENT, names.IS_COPY) == [(True,), (None,)]
    assert found(tmp_path, names.CONTEXT_EVENT, names.BRANCH) == [("main",)]


def test_iterations_outside_the_top_level_counts_are_calls_of_their_own(tmp_path):
    steps = [
        {"type": "compaction", "input_tokens": 150_000, "output_tokens": 3000},
        {"type": "advisor_message", "model": "opus", "input_tokens": 800, "output_tokens": 90},
        {"type": "message", "input_tokens": 20_000, "output_tokens": 1000},
    ]
    row = answer(1, "m", 20_000, 1000, {"iterations": steps}, requestId="r")
    write(tmp_path / "a.jsonl", [row, row])
    assert counts(tmp_path, names.RESPONSE_MODEL, names.PURPOSE, names.REQUEST_ID) == [
        (20_000, 1000, "claude-sonnet-4-6", None, "r"),
        (150_000, 3000, "claude-sonnet-4-6", "compaction", None),
        (800, 90, "opus", "advisor", None),
    ]
    assert len(set(found(tmp_path, names.CALL_EVENT, names.RESPONSE_ID))) == 3


def test_totals_go_by_the_model_that_the_calls_name(tmp_path):
    usage = {"alias[1m]": {"inputTokens": 5}, "claude-sonnet-4-6[1m]": {"inputTokens": 7}}
    state = {"type": "cost-state", "sessionId": "session", "startTime": 1, "modelUsage": usage}
    write(tmp_path / "a.jsonl", [answer(1, "m", requestedModel="alias[1m]"), state])
    (point,) = points(transcripts.read(tmp_path))
    assert (point[names.RESPONSE_MODEL], point["value"]) == ("claude-sonnet-4-6", 12)


def test_a_count_that_the_file_lacks_is_left_out_and_a_negative_one_passed_on(tmp_path):
    write(tmp_path / "a.jsonl", [answer(1, "m", 100, -4)])
    assert counts(tmp_path, names.CACHE_READ_TOKENS, names.REASONING_TOKENS) == [
        (100, -4, None, None)
    ]


def test_a_conversation_says_when_it_moves(tmp_path):
    prompt = "<command-name>/moai</command-name>\n<command-args>run SPEC-PAY-002 now</command-args>"
    write(
        tmp_path / "a.jsonl",
        [
            answer(1, "m1"),
            answer(2, "m2", cwd="/gone/shop/src"),
            claude("user", 3, {"content": prompt}, gitBranch="fix"),
            answer(4, "m3", cwd="/gone/shop/.claude/worktrees/SPEC-PAY-003", gitBranch="HEAD"),
        ],
    )
    assert found(tmp_path, names.CONTEXT_EVENT, names.REPOSITORY, names.BRANCH, names.WORKTREE) == [
        ("shop", "main", None),
        ("shop", "fix", None),
        ("shop", None, "SPEC-PAY-003"),
    ]
    assert found(tmp_path, names.PROMPT_EVENT, names.SPEC_PHASE, names.PROMPT_SPEC_ID) == [
        ("run", "SPEC-PAY-002")
    ]


def test_tools_tell_size_in_characters_duration_and_failure(tmp_path):
    uses = [{"type": "tool_use", "id": name, "name": "Bash", "input": {}} for name in "ab"]
    result = {"type": "tool_result", "tool_use_id": "a", "content": "né\n" * 5, "is_error": True}
    write(
        tmp_path / "a.jsonl",
        [answer(1, "m", content=uses), claude("user", 3.5, {"content": [result]})],
    )
    keys = (names.TOOL_CALL_ID, names.TOOL_RESULT_SIZE, names.DURATION_MS, names.ERROR_TYPE)
    assert found(tmp_path, names.TOOL_EVENT, *keys) == [
        ("a", 15, 2500, "tool_error"),
        ("b", None, None, None),
    ]


def codex(second, kind, **payload):
    return {"timestamp": at(second), "type": kind, "payload": payload}


def turn(second, turn_id):
    return codex(second, "event_msg", type="task_started", turn_id=turn_id)


def reply(second):
    return codex(second, "response_item", type="message", role="assistant")


def token_count(second, total, last=None):
    info = {"total_token_usage": {"input_tokens": total, "output_tokens": total // 10}}
    if last is not None:
        info["last_token_usage"] = {"input_tokens": last, "output_tokens": last // 10}
    return codex(second, "event_msg", type="token_count", info=info)


def test_codex_counts_a_call_only_when_the_totals_move(tmp_path):
    rows = [token_count(1, 100, 100), token_count(2, 100, 100), token_count(3, 200, 100)]
    rows += [token_count(4, 200, 0), token_count(5, 550), token_count(6, 70, 70)]
    write(tmp_path / "a.jsonl", [codex(0, "session_meta", id=PARENT), *rows])
    assert counts(tmp_path) == [(100, 10), (100, 10), (350, 35), (70, 7)]


def test_codex_counts_a_thread_that_two_releases_wrote(tmp_path):
    usage = {"input_tokens": 200, "output_tokens": 20}
    record = codex(3, "token_usage_record", thread_id=PARENT, response_id="r", usage=usage)
    rows = [token_count(1, 100, 100), turn(2, "2"), record, token_count(4, 300, 200)]
    rows += [turn(5, "3"), token_count(6, 300, 200), token_count(7, 700, 400)]
    write(tmp_path / "a.jsonl", [codex(0, "session_meta", id=PARENT), *rows])
    assert counts(tmp_path, names.RESPONSE_ID) == [(100, 10, None), (200, 20, "r"), (400, 40, None)]


@pytest.mark.parametrize(
    ("origin", "inherited"),
    [
        pytest.param(
            {"forked_from_id": PARENT},
            [turn(0, PARENT_TURN), token_count(0, 100, 100), token_count(9, 300, 200)],
            id="a slow copy",
        ),
        pytest.param(
            {"source": {"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}}},
            [token_count(0, 100, 100), token_count(0, 300, 200)],
            id="no second header",
        ),
        pytest.param(
            {},
            [codex(0, "session_meta", id=PARENT), token_count(0, 300, 200)],
            id="only a second header",
        ),
        pytest.param({"forked_from_id": PARENT}, [], id="only inherited totals"),
    ],
)
@pytest.mark.parametrize("own_turn", [CHILD_TURN, "7"])
def test_codex_skips_what_a_fork_inherits(tmp_path, origin, inherited, own_turn):
    own = [turn(10, own_turn), token_count(10, 300, 200), reply(12), token_count(13, 800, 500)]
    write(tmp_path / "a.jsonl", [codex(0, "session_meta", id=CHILD, **origin), *inherited, *own])
    assert counts(tmp_path, names.CONVERSATION_ID) == [(500, 50, CHILD)]


@pytest.mark.parametrize(
    "call", [{"name": "mcp__tickets__lookup"}, {"name": "lookup", "namespace": "mcp__tickets__"}]
)
def test_codex_names_mcp_tools(tmp_path, call):
    item = codex(1, "response_item", type="function_call", call_id="c", arguments="{}", **call)
    write(tmp_path / "a.jsonl", [codex(0, "session_meta", id=PARENT), item])
    assert found(tmp_path, names.TOOL_EVENT, names.MCP_SERVER, names.TOOL_NAME) == [
        ("tickets", "lookup")
    ]


def test_a_gemini_document_gives_the_records_of_the_lines_it_is_migrated_to(tmp_path):
    header = {"sessionId": "s", "projectHash": "h", "startTime": at(5)}
    tokens = {"input": 100, "output": 10, "cached": 40, "thoughts": 5, "tool": 7}
    messages = [
        {"id": "copied", "timestamp": at(1), "type": "gemini", "tokens": tokens},
        {"id": "u", "timestamp": at(6), "type": "user", "content": "/moai plan SPEC-PAY-002"},
        {"id": "g", "timestamp": at(7), "type": "gemini", "content": "Done.", "tokens": tokens},
    ]
    lines = write(tmp_path / "shop/chats/session-1.jsonl", [header, *messages])
    document = lines.with_suffix(".json")
    document.write_text(json.dumps({**header, "messages": messages}, indent=2))
    (tmp_path / "shop/.project_root").write_text("/gone/store")
    assert list(transcripts.read(document)) == list(transcripts.read(lines))
    assert counts(document) == [(107, 15)]
    assert found(document, names.CONTEXT_EVENT, names.REPOSITORY) == [("store",)]
    assert found(document, names.PROMPT_EVENT, names.PROMPT_SPEC_ID) == [("SPEC-PAY-002",)]
