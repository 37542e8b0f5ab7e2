"""The pages' own queries, against sums worked out apart."""

import datetime as dt
from decimal import Decimal

import pytest

from specmeter.warehouse import reader, work
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.views import conversations, flat_plans, spend
from tests.support.telemetry import NOON, agent, event, span, tool, usage

DAY = 86400
HOUR = dt.timedelta(hours=1)


def dollars(amount, day, spec="SPEC-A-001"):
    """A call of this cost, `day` days after noon on 10 December: output is $10 a million."""
    attributes = usage(0, amount * 100_000, id=f"{spec}{day}") | {"spec.id": spec}
    return span(f"{spec}{day}", attributes, trace=f"{spec}{day}", at=day * DAY)


@pytest.fixture
def rows(home):
    return lambda sql: reader.query(home, sql).rows


def test_a_running_period_is_held_against_the_same_part_of_the_last(warehouse, rows):
    warehouse.load(dollars(3, 0), dollars(2, -7), dollars(9, -6))
    week = Filters(dt.date(2026, 12, 7), dt.date(2026, 12, 13))
    assert rows(spend.trend(week, NOON + HOUR)) == [(3, 2, 0.5)]
    assert rows(spend.trend(week, NOON + 999 * HOUR))[0][:2] == (3, 11)
    assert rows(spend.trend(Filters(), NOON + HOUR))[0][:2] == (12, 2)


def test_the_forecast_adds_the_recent_burn_to_the_month_so_far(warehouse, rows):
    warehouse.load(dollars(7, -12), dollars(5, -8), dollars(4, -4), dollars(4, -1))
    # $8 in 4 days, and 21.5 days to go.
    assert rows(spend.forecast(Filters(), NOON)) == [(13, 13 + 43)]
    # In Tokyo the month ends 9 hours sooner.
    assert rows(spend.forecast(Filters(zone="Asia/Tokyo"), NOON)) == [(13, Decimal("55.25"))]


def test_unpriced_usage_has_no_forecast(warehouse, rows):
    warehouse.load(span("a", usage(5, 5, model="unheard-of")))
    assert rows(spend.forecast(Filters(), NOON + HOUR)) == [(None, None)]


def test_a_long_tail_is_folded_and_still_adds_up(warehouse, rows):
    warehouse.load(*(dollars(n, 0, f"SPEC-A-00{n}") for n in range(1, 5)))
    assert rows(spend.ranking(Filters(), "spec", 2)) == [
        ("SPEC-A-004", 4, False),
        ("SPEC-A-003", 3, False),
        ("other", 3, True),
    ]
    by_day = rows(spend.over_time(Filters(zone="Pacific/Auckland"), "day", "spec", 1))
    day = dt.date(2026, 12, 11)
    assert by_day == [(day, "SPEC-A-004", 1, 4), (day, "other", 2, 6)]


def test_each_token_kind_has_its_own_rate(warehouse, rows):
    warehouse.load(span("a", usage(70_000, 3_000, read=40_000, write=20_000)), dollars(1, 0))
    # Sonnet: $2, $0.20, $2.50 and $10 a million.
    assert dict(rows(spend.by_token_kind(Filters(), None))) == {
        "uncached_input": Decimal("0.02"),
        "cache_read": Decimal("0.008"),
        "cache_write": Decimal("0.05"),
        "output": Decimal("0.03"),
    }


def test_loops_and_evaluations_under_a_flat_plan_have_their_list_value(warehouse):
    def valued(name, column):
        select = work.query(name, Filters(patterns=[("model", "claude-*")]))
        (row,) = warehouse.records(
            flat_plans.valued(select, "list_usd", work.SECTIONS[name].source)
        )
        return row[column]

    warehouse.configure('[[billing]]\naccount = "max"\nplan = "Max"\n')
    chat = {"gen_ai.conversation.id": "c"}
    verdict = {"gen_ai.evaluation.name": "tests", "gen_ai.evaluation.score.label": "pass"}
    # Five turns at $1, each with a tool call that fails. The first three are fair tries.
    warehouse.load(
        *(span(f"m{n}", usage(0, 100_000, id=f"m{n}") | chat, at=9 * n) for n in range(5)),
        *(span(f"t{n}", tool("get") | chat, at=9 * n + 2, error=True) for n in range(5)),
        event("gen_ai.evaluation.result", verdict | chat, at=60),
    )
    assert valued("loops", "plan_wasted_usd") == 2
    assert valued("evaluations", "cost_per_pass_usd") == 5


def test_a_trace_stands_for_a_conversation_and_its_spans_give_the_tree(warehouse, rows):
    warehouse.load(
        span("lead", agent("lead"), lasts=9),
        span("task", tool("task"), parent="lead", at=1, lasts=5),
        span("coder", agent("coder"), parent="task", at=1, lasts=5),
        span("tester", agent("tester"), parent="coder", at=2),
        span("a", usage(9, 1, id="a"), parent="tester", at=2),
        span("b", usage(9, 1, id="b"), parent="lead", at=7),
        span("c", usage(9, 1, id="c"), trace="another"),
    )
    ((trace,),) = rows(conversations.of_call("a"))
    found = conversations.Conversation(*rows(conversations.find(trace))[0])
    steps = [(step[0], step[1], step[-1]) for step in rows(conversations.steps(found))]
    assert steps == [("lead", "task", None), ("tester", None, "a"), ("lead", None, "b")]
    tree = conversations.tree(["tester", "lead"], dict(rows(conversations.delegators(found))))
    assert tree == [("lead", 0), ("coder", 1), ("tester", 2)]


def test_a_tree_without_spans_hangs_from_main_and_survives_a_circle():
    assert conversations.tree(["Explore", "main"], {}) == [("main", 0), ("Explore", 1)]
    assert conversations.tree(["a", "b"], {"a": "b", "b": "a"}) == [("a", 0), ("b", 1)]
