import datetime as dt
import math
import random
from decimal import Decimal

import pytest

from specmeter.instrumentation import digests, estimates, names
from specmeter.warehouse import jobs, work
from specmeter.warehouse.reports import Filters
from tests.support import corpus
from tests.support.work import Thread, section

PLAN = '[[billing]]\naccount = "max"\nplan = "Max"\n'


def by(rows, key):
    return {row[key]: row for row in rows}


def test_risk_and_overhead_match_the_worked_values_and_the_estimator(warehouse):
    risks = {0: "low", 7: "low", 8: "low", 3500: "low", 3501: "medium", 14000: "medium"}
    risks |= {14001: "high", 28000: "high", 28001: "critical"}
    # 350 characters of data with 105 and with 106 of overhead; only overhead; nothing.
    ratios = {(100, 30): 0.3, (100, 31): 0.31, (0, 5): math.inf, (0, 0): 0.0}
    thread = Thread().tool("unsized")
    for size in risks:
        thread.tool(str(size), **{names.TOOL_RESULT_SIZE: size})
    for data, extra in ratios:
        thread.tool(f"{data}+{extra}", data + extra, **{names.TOOL_OVERHEAD_TOKENS: extra})

    tools = by(warehouse.load(*thread.requests).records("from tool_overhead"), "tool")

    assert [tools[size]["result_tokens"] for size in ("0", "7", "8")] == [0, 2, 3]
    for size, risk in risks.items():
        row = tools[str(size)]
        assert row["result_tokens"] == estimates.tokens_of_size(size)
        assert row["risk"] == risk == estimates.risk(row["result_tokens"])
        assert row["overhead_ratio"] is None
    for (data, extra), ratio in ratios.items():
        row = tools[f"{data}+{extra}"]
        assert row["overhead_ratio"] == ratio == estimates.overhead_ratio(extra, data)
        assert row["is_over_limit"] == (ratio > estimates.OVERHEAD_LIMIT)
    assert [tools["unsized"][c] for c in ("risk", "result_tokens", "carried_usd")] == [None] * 3


def test_a_result_is_written_once_then_read_until_the_context_is_compacted(warehouse):
    thread = Thread().turn(50_000, write=50_000).tool("early", 1000)
    thread.turn(52_000, read=50_000, write=2000).turn(53_000, read=52_000, write=1000)
    thread.turn(90_000, **{names.PURPOSE: "title"}).turn(54_000, read=53_000, write=1000)
    thread.tool("dropped", 1000).turn(9000, write=9000).tool("late", 1000)
    thread.turn(11_000, read=9000, write=2000).tool("last", 1000)
    other = Thread(agent="other").turn().tool("uncached", 1000).turn().turn()
    free = Thread("u").turn(model="x").tool("unpriced", 1000).turn(model="x")

    # Later turns have to correct what was stored.
    warehouse.load(*thread.requests[:3]).load(*thread.requests[3:], *other.requests, *free.requests)

    assert warehouse.rows(
        "select tool, carried_tokens, carried_usd from tool_overhead order by 1"
    ) == [
        ("dropped", 0, 0),
        ("early", 3000, Decimal("0.0029")),
        ("last", 0, 0),
        ("late", 1000, Decimal("0.0025")),
        ("uncached", 2000, Decimal("0.004")),
        ("unpriced", 1000, None),
    ]


def test_calls_errors_and_latency_by_tool_and_by_server(warehouse):
    mcp = {names.MCP_SERVER: "shop"}
    thread = Thread().turn().tool("a", 10, lasts=1, **mcp).tool("a", 30, lasts=3, fails=True, **mcp)
    warehouse.load(*thread.tool("b", 5000, lasts=5, **mcp).tool("local", 1).requests)

    columns = ("calls", "error_ratio", "mean_duration_ms", "mean_tokens", "risk")
    assert [by(section(warehouse, "tools"), "tool")["a"][c] for c in columns] == [
        2,
        0.5,
        2000,
        20,
        "low",
    ]
    (server,) = section(warehouse, "servers")
    assert [server[c] for c in columns] == [3, 1 / 3, 3000, 1680, "high"]


def test_what_the_middleware_and_the_diet_kept_out_is_added_up_by_spec(warehouse):
    shrunk = Thread().turn().tool("search", 500, **{names.TOOL_ORIGINAL_TOKENS: 4500}).turn().turn()
    dieted = Thread("d", **{names.SPEC_ID: "SPEC-B-001"}).turn().tool("Bash", 200)
    dieted.tool("diet", 200, **{names.TOOL_ORIGINAL_TOKENS: 1200}).turn()
    warehouse.load(*shrunk.requests, *dieted.requests)

    assert [
        (r["spec_id"], r["saved_tokens"], r["saved_usd"]) for r in section(warehouse, "savings")
    ] == [
        ("SPEC-A-001", 4000, Decimal("0.016")),
        ("SPEC-B-001", 1000, Decimal("0.002")),
    ]
    assert warehouse.value("select sum(carried_tokens) from tool_usage") == 2 * 500 + 200


def test_definitions_and_instructions_are_shares_of_the_calls_that_report_them(warehouse):
    thread = Thread().turn(10_000, **{names.TOOLS_SIZE: 3500, names.SYSTEM_SIZE: 7000})
    thread.turn(30_000, **{names.TOOLS_SIZE: 3500}).turn(99_000)
    small = Thread(agent="small").turn(100, **{names.TOOLS_SIZE: 3500})

    rows = by(
        warehouse.load(*thread.requests, *small.requests).records("from prompt_overhead"), "agent"
    )

    assert (rows["coder"]["definitions_ratio"], rows["coder"]["instructions_ratio"]) == (0.05, 0.2)
    assert (rows["small"]["definitions_ratio"], rows["small"]["instructions_ratio"]) == (1, None)


def padded(server):
    tool = {"name": f"mcp__{server}__find", "description": ""}
    return tool | {"description": "x" * (3500 - len(digests.as_text(tool)))}


def test_a_server_that_is_loaded_and_never_called_is_priced(warehouse):
    loaded = digests.tools([padded("wiki"), padded("shop"), {"name": "Bash"}])
    threads = [Thread(c).turn(**loaded).turn(read=9000, **loaded) for c in "abc"]
    threads[0].tool("find", **{names.MCP_SERVER: "shop"})
    threads[1].tool("mcp__shop__find")
    warehouse.load(*(r for thread in threads for r in thread.requests))

    assert [(r["mcp_server"], r["idle_conversations"]) for r in section(warehouse, "loaded")] == [
        ("shop", 1),
        ("wiki", 3),
    ]
    assert warehouse.rows("select cause, subject, saving_usd, is_estimate from work_findings") == [
        ("unused_server", "wiki", 3 * Decimal("0.0022"), True)
    ]


def test_delegation_gives_the_multiplier_the_fan_out_and_the_wait(warehouse):
    lead = Thread(agent="lead").turn(900)
    lead.at = 6
    lead.turn(900, lasts=2)
    lead.at = 30
    lead.turn(1900)
    helpers = [
        Thread(agent="a", at=1).turn(3900, lasts=10),
        Thread(agent="b", at=5).turn(1900, lasts=5).turn(1900, lasts=5),
        Thread(agent="c", at=20).turn(2900, lasts=4),
    ]
    handed_on = [Thread("h", "first").turn(), Thread("h", "second", at=5).turn()]
    warehouse.load(*(r for thread in [lead, *helpers, *handed_on] for r in thread.requests))

    columns = "agent, subagents, fan_out, lead_wait_ms, lead_tokens, token_multiplier"
    # Helpers run from 1 to 15 and from 20 to 24, and the lead is busy from 6 to 8.
    assert warehouse.rows(f"select {columns} from delegations") == [
        ("lead", 3, 2, 16_000, 4000, 3.75)
    ]


def test_oversized_results_are_a_finding_only_as_a_habit_or_a_giant(warehouse):
    thread = Thread().turn()
    for tool, sizes in {
        "rare": [9000] * 5 + [10] * 20,
        "habit": [9000] * 5,
        "giant": [58_000],
    }.items():
        for size in sizes:
            thread.tool(tool, size)
    warehouse.load(*thread.turn(200_000).requests)

    assert warehouse.rows("select subject, saving_usd, call_ids from work_findings order by 1") == [
        ("giant", Decimal("0.1"), ["c-coder-32"]),
        ("habit", Decimal("0.01"), ["c-coder-32"]),
    ]


def test_response_overhead_is_a_finding_over_the_limit_and_when_there_is_enough(warehouse):
    thread = Thread()
    sizes = {"padded": (3000, 1000), "at_limit": (10_000, 3000), "slight": (100, 999)}
    for name, (data, extra) in sizes.items():
        thread.tool(name, data + extra, **{names.TOOL_OVERHEAD_TOKENS: extra})

    ((cause, subject, evidence),) = warehouse.load(*thread.requests).rows(
        "select cause, subject, evidence from findings"
    )
    assert (cause, subject) == ("response_overhead", "padded")
    assert "1,000 tokens of notices and rules with 3,000 of data" in evidence


@pytest.mark.parametrize(
    ("settings", "worth", "nothing"),
    [("", "saving_usd", "plan_list_usd"), (PLAN, "plan_list_usd", "saving_usd")],
)
def test_a_wasted_turn_is_saved_once(warehouse, settings, worth, nothing):
    warehouse.configure(settings)
    loaded = digests.tools([padded("wiki")])
    thread = Thread().turn(100_000, **loaded).tool("dump", 58_000)
    for _ in range(10):
        thread.turn(100_000, **loaded).tool(fails=True)
    idle = [Thread(c).turn(**loaded) for c in "xy"]
    warehouse.load(*(r for each in [thread, *idle] for r in each.requests))

    assert warehouse.rows(f"select cause, {worth}, {nothing} from findings order by rank") == [
        ("no_progress", 7 * Decimal("0.201"), 0),
        ("oversized_results", 3 * Decimal("0.1"), 0),
        ("unused_server", (4 + 2) * Decimal("0.002"), 0),
    ]


def test_a_thread_that_moves_to_a_flat_plan_is_charged_in_part_and_valued_in_part(warehouse):
    rule = f'{PLAN}spec = "SPEC-B-*"\n[[price]]\nmodel = "claude-*"\ndiscount_percent = 50\n'
    covered = {names.SPEC_ID: "SPEC-B-001"}
    lead = Thread(agent="main").turn().tool("read", 1000, **{names.TOOL_ORIGINAL_TOKENS: 4000})
    lead.turn().turn(**covered).turn(**covered)
    warehouse.configure(rule)
    warehouse.load(*lead.requests, *Thread(agent="helper", at=2).turn(**covered).requests)

    amounts = "carried_usd, plan_carried_usd, saved_usd, plan_saved_usd"
    assert warehouse.rows(f"select {amounts} from tool_overhead") == [
        tuple(map(Decimal, ("0.001", "0.004", "0.003", "0.012")))
    ]
    amounts = "lead_usd, run_usd, plan_lead_usd, plan_run_usd"
    assert warehouse.rows(f"select {amounts} from delegations") == [
        tuple(map(Decimal, ("0.021", "0.021", "0.042", "0.063")))
    ]


def test_absurd_sizes_stop_nothing_and_count_as_unknown(warehouse):
    thread = Thread().turn(**{names.TOOLS_SIZE: 2**49, names.TOOLS_SERVERS: "a=-1,=,b=1e99,,"})
    for size in (-5, 2**49, "many"):
        thread.tool(
            "odd", size, **{names.TOOL_ORIGINAL_TOKENS: size, names.TOOL_OVERHEAD_TOKENS: size}
        )
    warehouse.load(*thread.turn().requests)

    assert warehouse.rows("select calls, result_tokens, saved_tokens from tool_overhead") == [
        (3, None, None)
    ]
    assert [row["definition_usd"] for row in section(warehouse, "loaded")] == [None, None]
    assert warehouse.rows("from work_findings") == []


@pytest.mark.parametrize("sources", [["otlp"], ["transcripts"], ["otlp", "transcripts"]])
def test_coding_agents_captures_show_delegation_and_draw_no_finding(warehouse, sources):
    cases = ("claude-code-all-signals", "codex-subagent-resume-fork", "gemini-cli-subagent")
    warehouse.load(*(r for s in sources for case in cases for r in corpus.requests(s, case)))

    calls = corpus.expected("otlp", cases[0])["calls"]
    tokens = [(c["agent"], sum(c[kind] for kind in list(corpus.TOKENS)[:4])) for c in calls]
    assert warehouse.rows(
        "select lead_tokens, run_tokens from delegations where subagents = 3"
    ) == [(sum(n for agent, n in tokens if agent == "main"), sum(n for _, n in tokens))]
    assert warehouse.value("select count(*) from delegations") == 3
    assert warehouse.value("select carried_usd from tool_overhead where tool = 'lookup'") > 0
    assert warehouse.rows("from work_findings") == []
    if "transcripts" in sources:
        shapes = (
            "select count(tools_hash), count(system_hash) from calls where service = 'claude-code'"
        )
        assert warehouse.rows(shapes) == [(len(calls), len(calls))]
    if "otlp" in sources:
        assert [(r["mcp_server"], r["calls"]) for r in section(warehouse, "loaded")] == [
            ("tickets", 2)
        ]


def test_any_order_gives_the_rows_of_a_rebuild(warehouse):
    chance = random.Random(5)
    requests = []
    for n in range(40):
        thread = Thread(f"c{n // 3}", f"agent{n % 3}", at=chance.randrange(5))
        for _ in range(chance.randint(1, 15)):
            # Steps that take no time make ties.
            thread.turn(chance.choice([5000, 9000]), chance.choice([0, 4000]), lasts=n % 2)
            size, asks = chance.choice([None, 10, 9000]), chance.choice("ab")
            thread.tool("read", size, asks, chance.choice([0, 0, 700]), chance.random() < 0.5)
        requests += thread.requests
    chance.shuffle(requests)

    def rows():
        relations = ("tool_usage", "loops", "delegations", "work_findings")
        return [sorted(warehouse.rows(f"from {name}"), key=repr) for name in relations]

    for start in range(3):
        warehouse.load(*requests[start::3])
    in_batches = rows()
    warehouse.do(jobs.Rebuild())

    assert all(in_batches)
    assert in_batches == rows()


def test_every_section_takes_every_filter(warehouse):
    warehouse.configure('[[team]]\nname = "red"\nspec = "SPEC-A-*"')
    thread = Thread().turn().tool("dump", 60_000, **{names.MCP_SERVER: "shop"}).turn(70_000)
    warehouse.load(*thread.requests)
    day = dt.date(2026, 12, 10)
    passing = [("spec", "spec-a-*"), ("agent", "coder"), ("model", "*sonnet*"), ("team", "red")]

    def found(filters):
        selects = {name: work.query(name, filters) for name in work.SECTIONS}
        selects["findings"] = work.findings(filters)
        return {name: rows for name, sql in selects.items() if (rows := warehouse.rows(sql))}

    everything = found(Filters())
    assert set(everything) == {"tools", "servers", "mcp", "providers", "findings"}
    assert found(Filters(day, day, "Asia/Tokyo", passing)) == everything
    assert found(Filters(patterns=[("team", "blue")])) == {}
    assert found(Filters(day, day, "Pacific/Kiritimati")) == {}
