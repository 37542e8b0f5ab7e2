import datetime as dt
import json
from decimal import Decimal

import pytest

from specmeter.collector import transcripts
from specmeter.instrumentation import hazards, names
from tests.support import corpus, telemetry
from tests.support.telemetry import CLAUDE_CODE, CLIENT, SERVER, event, span
from tests.support.work import Thread, section

# 10,000 tokens in and 100 out.
TURN_USD = Decimal("0.021")


def load(warehouse, *threads):
    return warehouse.load(*(request for thread in threads for request in thread.requests))


def test_loops_are_found_and_ordinary_repetition_is_not(warehouse):
    circling, failing, fixing, chatting, endless = (Thread(name) for name in "abcde")
    for n in range(10):
        circling.turn().tool("read", asks=f"file {n % 2}")
        failing.turn().tool("build", asks=f"try {n}", fails=True)
        fixing.turn().tool("edit", asks=f"fix {n}").turn().tool("test", asks="all", fails=True)
    for n in range(120):
        endless.turn().tool(asks=str(n))
        chatting.turn().tool(asks=str(n))
        if n == 60:
            chatting.turn()
    load(warehouse, circling, failing, fixing, chatting, endless)

    columns = "conversation_id, cause, turns, wasted_usd, call_ids[1]"
    assert warehouse.rows(f"select {columns} from loops order by 1") == [
        ("a", "repeated_tool_calls", 8, 5 * TURN_USD, "a-coder-10"),
        ("b", "no_progress", 10, 7 * TURN_USD, "b-coder-6"),
        ("e", "iteration_cap", 120, None, "e-coder-200"),
    ]


def test_a_stall_is_a_long_call_with_nothing_else_going_on(warehouse):
    stuck = Thread("a").turn().tool("build", lasts=700).turn(lasts=601).tool("test", lasts=599)
    asking = Thread("b").turn().tool("AskUserQuestion", lasts=900).tool("review", lasts=900)
    load(warehouse, stuck, asking, Thread("b", "reviewer", at=1200).turn())

    assert warehouse.rows("select cause, subject from loops order by 2") == [
        ("stall", "build"),
        ("stall", telemetry.SONNET),
    ]


def test_three_stalls_of_one_tool_are_a_finding(warehouse):
    thread = Thread()
    for n, name in enumerate(["build"] * 3 + ["test"] * 2):
        thread.turn().tool(name, asks=str(n), lasts=700)
    load(warehouse, thread)

    assert warehouse.rows("select cause, spec_id, subject, occurrences from findings") == [
        ("stall", "SPEC-A-001", "build", 3)
    ]


def test_mcp_requests_count_once_and_show_versions_and_churn(warehouse):
    def request(n, method, **told):
        said = {names.MCP_METHOD: method, **told}
        served = said | {names.MCP_PROTOCOL_VERSION: "2026-07-28"}
        return [
            span(f"c{n}", said, kind=CLIENT, at=n),
            span(f"s{n}", served, parent=f"c{n}", kind=SERVER, at=n),
        ]

    lists = [("ab", "ab"), ("ab", "ab"), ("ba", "ab"), ("abc", "abc")]
    requests = []
    for n, (ordered, unordered) in enumerate(lists):
        hashes = {names.TOOLS_HASH: ordered, names.TOOLS_SORTED_HASH: unordered}
        refused = request(n + 10, "server/discover", **{names.ERROR_TYPE: "-32022"})
        requests += [*request(n, "tools/list", **hashes), *refused]
    warehouse.load(*requests)

    assert [tuple(row.values()) for row in section(warehouse, "mcp")] == [
        ("app", "2026-07-28", "server/discover", 4, 1, 4, None, None),
        ("app", "2026-07-28", "tools/list", 4, 0, 0, 2, 1),
    ]
    assert warehouse.rows("select cause, occurrences from work_findings order by 1") == [
        ("mcp_version_errors", 4),
        ("tool_list_churn", 1),
    ]


def test_providers_and_a_rollout_that_fails_more(warehouse):
    old = Thread("a", **{names.AGENT_VERSION: "1"})
    new = Thread("b", at=900, **{names.AGENT_VERSION: "2"})
    for n in range(20):
        old.turn(lasts=n + 1)
        new.turn(model="gpt-5.5")
    for _ in range(5):
        new.add(telemetry.usage(model="gpt-5.5") | {names.ERROR_TYPE: "overloaded"})
    load(warehouse, old, new)

    columns = ("provider", "requests", "error_ratio", "median_ms", "p95_ms", "cost_per_call_usd")
    assert [[row[c] for c in columns] for row in section(warehouse, "providers")] == [
        ["openai", 25, 0.2, 1000, 1000, Decimal("0.053")],
        ["anthropic", 20, 0, 10_000, 19_000, TURN_USD],
    ]
    assert [row["error_ratio"] for row in section(warehouse, "rollouts")] == [0, 0.2]
    assert warehouse.rows("select cause, spec_id, subject, len(call_ids) from work_findings") == [
        ("rollout_regression", "SPEC-A-001", "2", 5)
    ]


def test_evaluations_find_their_case_by_response_conversation_or_trace(warehouse):
    def result(label=None, score=None, *, name="facts", under=None, **of):
        said = {names.EVALUATION_LABEL: label, names.EVALUATION_SCORE: score}
        return event(
            names.EVALUATION_EVENT, {names.EVALUATION_NAME: name, **said, **of}, under=under
        )

    load(warehouse, Thread("a").turn().turn(), Thread("b").turn().turn(), Thread("c").turn())
    warehouse.load(
        span("judged", telemetry.usage(10_000, 100, id="alone")),
        result("Pass", **{names.RESPONSE_ID: "a-coder-0"}),
        result(score=0.9, **{names.CONVERSATION_ID: "b"}),
        result("correct", **{names.CONVERSATION_ID: "c"}),
        result("incorrect", name="style", **{names.CONVERSATION_ID: "c"}),
        result(score=4, under="judged"),
        result("pass", **{names.RESPONSE_ID: "never-seen"}),
    )

    columns = ("model", "cases", "pass_ratio", "cost_per_pass_usd")
    assert [[row[c] for c in columns] for row in section(warehouse, "evaluations")] == [
        [telemetry.SONNET, 4, 2 / 3, 5 * TURN_USD / 2],
        [None, 1, 1, None],
    ]
    assert warehouse.value("select count(*) from calls") == 6


@pytest.mark.parametrize(
    ("command", "hazard"),
    [
        ("git push origin main --force", "git push --force"),
        ("make\ngit -C app push -f", "git push --force"),
        ("cd x && git reset --hard HEAD~3", "git reset --hard"),
        ("git clean -xdf", "git clean -f"),
        ('rm -rf "$HOME/work"', "rm -r"),
        ("sudo rm -f -r /var/lib/app", "rm -r"),
        ("rm -rf .", "rm -r"),
        ("psql -c 'DROP TABLE users'", "drop table"),
        ("terraform -chdir=prod destroy", "terraform destroy"),
        ("git push --force-with-lease", None),
        ("git push && ls -f", None),
        ("git push\nrm -f x", None),
        ("rm -rf ./build node_modules .venv", None),
        ("rm -rf /tmp/scratch", None),
        ("grep 'drop table' schema.sql", None),
    ],
)
def test_destructive_commands_are_known_by_kind(command, hazard):
    assert hazards.of_arguments(json.dumps({"command": command})).get(names.TOOL_HAZARD) == hazard
    assert hazards.of_arguments(json.dumps({"path": "notes.md", "content": command})) == {}


def test_coding_agents_permissions_and_unapproved_calls(warehouse):
    def claude(id, command, decision, source):
        said = {"session.id": "s", "tool_name": "Bash", "tool_use_id": id}
        yield event(
            "tool_decision", said | {"decision": decision, "source": source}, scope=CLAUDE_CODE
        )
        if decision == "accept":
            ran = said | {"tool_input": json.dumps({"command": command})}
            yield event("tool_result", ran, scope=CLAUDE_CODE)

    def codex(id, command, source):
        said = {"conversation.id": id, "tool_name": "exec_command", "call_id": id}
        yield event(
            "codex.tool_decision", said | {"decision": "approved", "source": source}, scope="codex"
        )
        yield event(
            "codex.tool_result", said | {"arguments": json.dumps({"cmd": command})}, scope="codex"
        )

    warehouse.load(
        *claude("1", "git reset --hard secret", "accept", "user_temporary"),
        *claude("2", "git push -f secret", "accept", "config"),
        *claude("3", "rm -rf ~", "reject", "user_reject"),
        *claude("4", "ls", "accept", "config"),
        *codex("5", "git clean -fd", "User"),
        *codex("6", "kubectl delete ns secret", "Config"),
    )

    assert warehouse.rows("select hazard from unapproved_calls order by 1") == [
        ("git push --force",),
        ("kubectl delete",),
    ]
    assert [tuple(row.values()) for row in section(warehouse, "guardrails")] == [
        ("permission", "LLM06", 3, 1, 1 / 3)
    ]
    assert "secret" not in repr(warehouse.snapshot())


@pytest.mark.parametrize(("source", "unapproved"), [("user_permanent", 1), ("user_temporary", 0)])
def test_a_transcript_tells_who_let_a_destructive_command_run(
    warehouse, tmp_path, source, unapproved
):
    captured = corpus.CORPUS / "transcripts" / "claude-code-all-signals"
    main = next(path for path in captured.rglob("*.jsonl") if "subagents" not in path.parts)
    text = main.read_text().replace("git status --short", "git reset --hard")
    (tmp_path / main.name).write_text(text.replace("user_permanent", source))

    warehouse.load(*transcripts.read(tmp_path / main.name))

    assert warehouse.rows("select hazard from tool_calls where hazard is not null") == [
        ("git reset --hard",)
    ]
    assert len(warehouse.rows("from unapproved_calls")) == unapproved


def test_a_server_that_codex_calls_from_a_script_is_not_idle(warehouse):
    started = {"conversation.id": "x", "mcp_servers": "shop, wiki"}
    called = {"conversation.id": "x", "call_id": "exec-1", "tool_name": "a", "mcp_server": "shop"}
    warehouse.load(
        event("codex.conversation_starts", started, scope="codex"),
        event("codex.tool_result", called, scope="codex"),
    )

    assert dict(warehouse.rows("select mcp_server, calls from loaded_servers")) == {
        "shop": 1,
        "wiki": 0,
    }


def test_a_spike_is_measured_against_the_days_before_it(warehouse):
    def days(agent, inputs):
        spec = {names.SPEC_ID: None}
        return [
            Thread(f"{agent}{n}", agent, n * 86400, **spec).turn(t) for n, t in enumerate(inputs)
        ]

    usual = [499_500] * 5
    load(warehouse, *days("spiky", [*usual, 3_999_500]), *days("steady", [3_999_500] * 6))
    load(warehouse, *days("new", [499_500, 3_999_500]), *days("cheap", [500] * 5 + [90_000]))

    (spike,) = section(warehouse, "spikes", since=dt.date(2026, 12, 15))
    assert (spike["agent"], spike["baseline_usd"], spike["times_baseline"]) == ("spiky", 1, 8)
    assert section(warehouse, "spikes", until=dt.date(2026, 12, 14)) == []


def test_a_spike_of_both_a_spec_and_its_agent_is_one_finding(warehouse):
    def days(agent, spec, last):
        return [
            Thread(f"{agent}{spec}{n}", agent, n * 86400, **{names.SPEC_ID: spec}).turn(tokens)
            for n, tokens in enumerate([499_500] * 5 + [last])
        ]

    load(
        warehouse,
        *days("coder", "SPEC-A-001", 3_999_500),
        *days("bot", None, 4_499_500),
        *days("busy", "SPEC-B-001", 3_999_500),
        *days("busy", "SPEC-C-001", 499_500),
    )

    assert warehouse.rows("select spec_id, agent, evidence from findings order by spec_id") == [
        ("SPEC-A-001", "coder", "The SPEC spent $8.00 that day, 8 times its usual."),
        ("SPEC-B-001", None, "The SPEC spent $8.00 that day, 8 times its usual."),
        (None, "bot", "The agent spent $9.00 that day, 9 times its usual."),
    ]
