"""Causes and prices of cache misses. The amounts are worked out from published rates."""

import itertools
import random
from decimal import Decimal

import pytest

from specmeter.instrumentation import names
from specmeter.instrumentation.budgets.context import REBUILT_TOKENS
from specmeter.warehouse import alternatives, cache, findings, jobs
from specmeter.warehouse.home import Home
from specmeter.warehouse.reports import Filters
from tests.support import corpus, telemetry
from tests.support.warehouse import opened

# $5 for a million tokens; a write costs 1.25 or 2 times that, and a read 0.1.
OPUS = "claude-opus-5"
TOKEN = Decimal("0.000005")
LONG = {"long": True}
_ids = itertools.count()


def call(conversation, at, read=0, write=0, fresh=0, *, long=False, model=OPUS, **more):
    """One call. Its agent and its SPEC are named after its conversation, up to any `#`."""
    label, name = f"call{next(_ids)}", conversation.partition("#")[0]
    attributes = telemetry.usage(
        read + write + fresh, 0, read=read, write=write, id=label, model=model
    ) | {
        names.CONVERSATION_ID: conversation,
        names.AGENT_NAME: name,
        names.SPEC_ID: f"SPEC-{name}",
        names.CACHE_WRITE_LONG_TOKENS: write if long else 0,
    }
    named = {getattr(names, key.upper()): value for key, value in more.items()}
    return telemetry.span(label, attributes | named, trace=label, at=at)


def pair(name, gap, first, second):
    """20,000 tokens written, and written again `gap` seconds later."""
    return [call(name, 0, write=20_000, **first), call(name, gap, write=21_000, **second)]


def grown(name, turns, **options):
    """A context of 200,000 tokens, and `turns` more calls that read it."""
    reads = [call(name, 10 + n, read=200_000, **options) for n in range(turns)]
    return [call(name, 0, write=200_000, **options), *reads]


def sent(name, times, gap, **options):
    """A million tokens, sent again and again; a long write outlasts the gaps, a short one not."""
    is_warm = gap < 300 or options.get("long")
    later = {"read" if is_warm else "write": 10**6}
    return [call(name, 0, write=10**6, **options)] + [
        call(name, n * gap, **later, **options) for n in range(1, times)
    ]


def tools(ordered, unordered):
    return {"tools_hash": ordered, "tools_sorted_hash": unordered}


def never_hits(name, **told):
    return [call(name, 9 * n, fresh=5000 + 1000 * n, **GPT, **told) for n in range(4)]


GPT = {"model": "gpt-5.5"}
LEAD = {"system_hash": "lead", **tools("a", "a")}
# Each conversation, and its misses after the first call: cause, detail and lost tokens.
CASES = {
    "idle": (pair("idle", 301, {}, {}), [("idle_expiry", None, 20_000)]),
    "hour": (pair("hour", 3601, LONG, LONG), [("idle_expiry", None, 20_000)]),
    "within": (pair("within", 900, LONG, LONG), [("unknown", None, 20_000)]),
    "gpt": (pair("gpt", 900, *[{"model": "gpt-6-sol"}] * 2), [("unknown", None, 20_000)]),
    "both": (
        pair("both", 400, {"system_hash": "a"}, {"system_hash": "b"}),
        [("idle_expiry", "also system_changed", 20_000)],
    ),
    "model": (
        pair("model", 9, {"model": "claude-sonnet-5"}, {}),
        [("model_switch", f"claude-sonnet-5 to {OPUS}", 20_000)],
    ),
    "effort": (
        pair("effort", 9, {"effort": "low"}, {"effort": "high"}),
        [("effort_switch", "low to high", 20_000)],
    ),
    "tools": (
        pair("tools", 9, tools("a", "a"), tools("b", "b")),
        [("tools_changed", None, 20_000)],
    ),
    "order": (
        pair("order", 9, tools("a", "a"), tools("b", "a")),
        [("tools_changed", "order only", 20_000)],
    ),
    "system": (
        pair("system", 9, {"system_hash": "a"}, {"system_hash": "b"}),
        [("system_changed", None, 20_000)],
    ),
    "compact": (
        [call("compact", 0, write=90_000), call("compact", 9, read=15_000, write=4000)],
        [("compaction", None, 4000)],
    ),
    "small": ([call("small", n, fresh=400) for n in (0, 9)], [("below_minimum", None, 0)] * 2),
    "churn": (
        [call("churn", 9 * n, read=5000 * (n > 0), write=30_000) for n in range(4)],
        [("prefix_churn", None, lost) for lost in (25_000, 30_000, 30_000)],
    ),
    "automatic": (
        [
            call("automatic", 0, fresh=9000, **GPT),
            call("automatic", 9, read=8960, fresh=1040, **GPT),
            call("automatic", 900, fresh=11_000, **GPT),
        ],
        [("idle_expiry", None, 10_000)],
    ),
    "waiting": (
        [*pair("waiting", 400, {}, {}), call("waiting", 390, write=9000, thread_id="helper")],
        [("idle_expiry", "waiting for subagents", 20_000)],
    ),
    "renewed": (sent("renewed", 4, 290), []),
    "silent": (never_hits("silent", cache_read_tokens=None, cache_write_tokens=None), []),
    "zeros": (never_hits("zeros"), [("prefix_churn", None, n) for n in (5000, 6000, 7000)]),
    "unrelated": (
        [call("unrelated", n, fresh=9000 + 99 * (n % 2), **GPT) for n in range(9)],
        [],
    ),
    "routed": (
        [
            call("routed", 0, write=20_000),
            call("routed", 399, fresh=19_000, model="claude-haiku-4-5"),
            call("routed", 400, write=21_000),
        ],
        [("idle_expiry", None, 20_000)],
    ),
    "router": (
        [
            call("router", 0, fresh=1500, model="gpt-5-mini", system_hash="route"),
            call("router", 5, fresh=5000, **LEAD, **GPT),
            call("router", 9, read=4992, fresh=1000, **LEAD, **GPT),
        ],
        [],
    ),
    "visitor": (
        [
            call("visitor", 0, fresh=5000, **LEAD, **GPT),
            call("visitor", 5, fresh=6000, system_hash="sub", **tools("z", "z"), **GPT),
            call("visitor", 9, read=5888, fresh=9000, system_hash="sub", **tools("z", "z"), **GPT),
            call("visitor", 15, read=4992, fresh=10_000, **LEAD, **GPT),
        ],
        [],
    ),
    "server": (
        pair("server", 9, LEAD, {"system_hash": "more", **tools("z", "z")}),
        [("tools_changed", None, 20_000)],
    ),
    "toolless": (
        pair("toolless", 9, LEAD, {"system_hash": "lead"}),
        [("tools_changed", None, 20_000)],
    ),
    "side": (
        [
            call("side", 0, write=20_000),
            call("side", 5, write=30_000, purpose="title", model="claude-haiku-4-5"),
            call("side", 9, read=20_000, write=900),
        ],
        [],
    ),
    "unnamed": (
        [
            call("unnamed", 0, write=20_000),
            call("unnamed", 5, write=7000, model="claude-haiku-4-5"),
            call("unnamed", 9, read=20_000, write=900),
            call("unnamed", 15, read=7000, write=30_000, model="claude-haiku-4-5"),
        ],
        [],
    ),
    "apart": ([call(f"apart#{n}", 60 * n, write=20_000) for n in range(3)], []),
}
WORKED = [
    *(
        call(f"miss{size}{'L' * long}", at, write=size, long=long)
        for size, long, at in itertools.product((200_000, 10**6), (False, True), (0, 4000))
    ),
    *(call("broken", 9 * n, write=150_000) for n in range(21)),
    *(call(f"five#{n}", n / 10, write=20_000) for n in range(5)),
    *sent("spaced", 3, 600),
    *sent("spacedL", 3, 600, long=True),
    *(each for n in (2, 3, 10, 100) for each in sent(f"sent{n}", n, 9)),
    *(each for n in (2, 3, 10, 100) for each in sent(f"sent{n}L", n, 9, long=True)),
    *(each for n in (3, 4) for each in grown(f"warm{n}", n)),
    *(each for n in (6, 7) for each in grown(f"warm{n}", n, long=True)),
    call("fable", 0, write=10**5, model="claude-fable-5-2"),
    call("mixed", 0, fresh=200_000),
    call("mixed", 9, fresh=800_000, model="glm-5.3"),
]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with opened(Home(tmp_path_factory.mktemp("cache") / "home")) as warehouse:
        yield warehouse.load(*WORKED, *(each for calls, _ in CASES.values() for each in calls))


def only(agent):
    return Filters(patterns=[("agent", agent)])


def saving(warehouse, agent, scenario):
    rows = warehouse.records(cache.what_ifs([], only(agent)))
    return next(row["saving_usd"] for row in rows if row["scenario"] == scenario)


def test_each_miss_gets_its_cause(loaded):
    found = loaded.rows("""
        select agent, cause, detail, lost_tokens from cache_misses
        where cause <> 'first_call' order by started_at
    """)
    assert {name: [row[1:] for row in found if row[0] == name] for name in CASES} == {
        name: misses for name, (_, misses) in CASES.items()
    }


def test_what_nobody_could_avoid_is_no_finding(loaded):
    blamed = {agent for (agent,) in loaded.rows("select agent from findings")} & set(CASES)
    assert blamed == {
        *("idle", "hour", "model", "effort", "tools", "order", "system", "churn"),
        *("automatic", "waiting", "zeros", "routed", "server", "toolless"),
    }
    assert loaded.rows("from cache_misses where agent = 'silent'") == []


def test_a_second_subagent_of_one_name_does_not_continue_the_first(warehouse):
    def request(at, source, read, write):
        said = {"session.id": "s", "model": OPUS, "request_id": str(at), "query_source": source}
        counts = {"input_tokens": 3, "cache_read_tokens": read, "cache_creation_tokens": write}
        return telemetry.event("api_request", said | counts, at=at, scope=telemetry.CLAUDE_CODE)

    turns = [(0, 0, 18_000), (9, 18_000, 900), (450, 0, 18_050)]
    warehouse.load(
        *(request(at, "agent:builtin:Explore", *counts) for at, *counts in turns),
        *(request(at + 1000, "repl_main_thread", *counts) for at, *counts in turns),
    )
    assert warehouse.rows("select agent, cause from findings") == [("main", "idle_expiry")]


def test_the_excess_cost_of_misses(loaded):
    excess = dict(loaded.rows("select agent, sum(excess_cost_usd) from cache_misses group by all"))
    worked = {
        "miss200000": "1.15",
        "miss1000000": "5.75",
        "miss200000L": "1.90",
        "miss1000000L": "9.50",
        "broken": "17.25",
        "automatic": "0.045",
    }
    assert {name: excess[name] for name in worked} == {k: Decimal(v) for k, v in worked.items()}


def test_savings_and_break_even(loaded):
    rows = {row["agent"]: row for row in loaded.records(cache.economics(["agent"], Filters()))}
    costs = {2: ("1.35", "2.1"), 3: ("1.45", "2.2"), 10: ("2.15", "2.9"), 100: ("11.15", "11.9")}
    for times, both in costs.items():
        for suffix, cost, even in zip(("", "L"), both, (1.278, 2.111), strict=True):
            row = rows[f"sent{times}{suffix}"]
            assert row["saved_usd"] == (times - Decimal(cost)) * 5
            assert row["sends_per_write"] == times
            assert row["cache_hit_ratio"] == pytest.approx(1 - 1 / times)
            assert row["break_even_sends"] == pytest.approx(even, abs=0.0005)
    assert loaded.rows("""
        select distinct round(break_even_sends, 3), round(long_break_even_sends, 3)
        from cache_rates join calls using (price_id) where agent = 'fable'
    """) == [(1.256, 2.026)]


@pytest.mark.parametrize(
    ("agent", "scenario", "tokens"),
    [
        ("five", "stagger", 125_000 - 33_000),
        ("spaced", "long_lifetime", 3_750_000 - 2_200_000),
        ("spacedL", "short_lifetime", 2_200_000 - 3_750_000),
        ("spaced", "ask_earlier", 3_750_000 - 1_450_000),
        ("miss200000", "clear", 250_000 - 62_500),
        # Each turn reads 150,000 fewer, after 50,000 were written again.
        ("warm3", "clear", 3 * 15_000 - 57_500),
        ("warm4", "clear", 4 * 15_000 - 57_500),
        ("warm6", "clear", 6 * 15_000 - 95_000),
        ("warm7", "clear", 7 * 15_000 - 95_000),
    ],
)
def test_what_ifs(loaded, agent, scenario, tokens):
    assert REBUILT_TOKENS == 50_000
    assert saving(loaded, agent, scenario) == tokens * TOKEN


def test_batches_cost_half_and_workers_save_against_their_leader(loaded):
    assert alternatives.batch(loaded.home, only("sent10")).records()[-1]["saving_usd"] == Decimal(
        "5.375"
    )
    # Four fifths of the tokens at $1.40 instead of $5.
    total = alternatives.without_workers(loaded.home, only("mixed"), OPUS).records()[-1]
    assert (total["cost_usd"], total["new_cost_usd"]) == (Decimal("2.12"), 5)
    assert total["actual_saving_ratio"] == pytest.approx(0.8 * (1 - 1.4 / 5))


def test_another_model_is_priced_on_each_side_of_its_cliff(warehouse):
    warehouse.load(call("a", 0, fresh=200_000), call("a", 9, fresh=200_001))
    total = alternatives.other_model(warehouse.home, Filters(), "claude-sonnet-4-5").records()[-1]
    assert total["new_cost_usd"] == Decimal("0.6") + Decimal("1.200006")


def test_filters_cut_a_finding_to_their_calls(loaded):
    (whole,) = loaded.records(findings.ranked(only("spaced")))
    assert (whole["rank"], whole["occurrences"], whole["saving_usd"]) == (1, 2, Decimal("11.5"))
    assert loaded.rows(findings.ranked(Filters(patterns=[("model", "gemini*")]))) == []
    # Noon UTC is the next day on Kiritimati.
    day = telemetry.NOON.date()
    assert loaded.rows(cache.causes(Filters(day, day)))
    assert loaded.rows(cache.causes(Filters(day, day, "Pacific/Kiritimati"))) == []


def test_the_lifetime_decides_whether_a_thread_finds_the_last_ones_prompt(warehouse):
    prompt = {"system_hash": "a", "system_size": 40_000}
    warehouse.load(
        *(call(f"cold#{n}", 900 * n, write=11_000, **prompt) for n in range(2)),
        call("warm#0", 0, write=11_000, long=True, **prompt),
        call("warm#1", 900, read=10_000, write=1000, long=True, **prompt),
    )
    # Two short writes of 11,000, against a long one, a read of 10,000 and a long write of 1,000.
    difference = (27_500 - 25_000) * TOKEN
    assert saving(warehouse, "cold", "long_lifetime") == difference
    assert saving(warehouse, "warm", "short_lifetime") == -difference


def test_a_miss_inside_a_wasted_loop_is_claimed_once(warehouse):
    def tool(n):
        same = {names.CONVERSATION_ID: "loop", names.AGENT_NAME: "loop", names.SPEC_ID: "SPEC-loop"}
        attributes = telemetry.tool("get", f"t{n}") | same | {names.TOOL_ARGUMENTS_HASH: "a"}
        return telemetry.span(f"t{n}", attributes, at=9 * n + 2)

    turns = range(12)
    warehouse.load(*(call("loop", 9 * n, write=20_000) for n in turns), *map(tool, turns))
    found = {row["cause"]: row for row in warehouse.records("from findings")}
    churn, loop = found["prefix_churn"], found["repeated_tool_calls"]
    wasted_turns = loop["saving_usd"] / (25_000 * TOKEN)
    assert 5 <= wasted_turns < 11
    assert churn["saving_alone_usd"] == 11 * 23_000 * TOKEN
    assert churn["saving_usd"] == (11 - wasted_turns) * 23_000 * TOKEN


def test_a_plan_owes_nothing_and_no_price_is_not_zero(warehouse):
    warehouse.configure('[[billing]]\naccount = "max"\nplan = "Max"\nspec = "SPEC-plan"\n')
    warehouse.load(*pair("plan", 400, {}, {}), *pair("own", 400, *[{"model": "ours"}] * 2))
    assert warehouse.rows(
        "select agent, saving_usd, plan_list_usd from findings order by rank"
    ) == [
        ("plan", 0, Decimal("0.115")),
        ("own", None, 0),
    ]


def test_absurd_counts_and_times_do_not_stop_a_batch(warehouse):
    huge = {"system_hash": "a", "system_size": 2**63 - 1, "tools_size": 2**63 - 1}
    warehouse.load(
        *(call("huge", n, write=2**61) for n in range(9)),
        *pair("late", 3 * 10**9, huge, huge),
    )
    assert warehouse.rows("select agent, cause from findings") == [("late", "idle_expiry")]


def test_arrival_order_changes_nothing(loaded, warehouse):
    calls = [*WORKED, *(each for calls, _ in CASES.values() for each in calls)]
    random.Random(1).shuffle(calls)
    for start in range(4):
        warehouse.load(*calls[start::4])
    for _ in range(2):
        for relation in ("cache_misses", "what_ifs", "findings"):
            select = f"from {relation} order by all"
            assert warehouse.rows(select) == loaded.rows(select)
        warehouse.do(jobs.Rebuild())


@pytest.mark.parametrize("source", ["otlp", "transcripts"])
def test_coding_agents_captures_draw_no_blame(warehouse, source):
    warehouse.load(*(r for case in corpus.TRANSCRIPT_CASES for r in corpus.requests(source, case)))
    causes = dict(warehouse.rows("select cause, count(*) from cache_misses group by all"))
    assert causes["first_call"] > 15
    assert set(causes) <= {"first_call", "compaction", "below_minimum"}
