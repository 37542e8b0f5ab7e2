"""Rates per million input and output tokens: Opus 5 $5 and $25, Sonnet 5 $2 and $10."""

import datetime as dt
from decimal import Decimal

import pytest

from specmeter.instrumentation import names, routing
from specmeter.warehouse import drift, reader, reports
from specmeter.warehouse.prices.repricing import reprice
from tests.support.telemetry import SONNET, span, usage

OPUS = "claude-opus-5"
ALIASES = f'[routing]\naliases = {{ opus = "{OPUS}", sonnet = "{SONNET}" }}\n'


def call(label, agent, model, more=None, *, tokens=(100_000, 10_000), at=0, **cached):
    attributes = usage(*tokens, id=label, model=model, **cached) | {names.AGENT_NAME: agent}
    return span(label, attributes | (more or {}), trace=label, at=at)


def check(warehouse, *columns, repository=None, **options):
    routes = routing.load(None, home=warehouse.home.path)
    routes.repository = repository
    rows = drift.check(warehouse.home, routes, **options)
    return [tuple(row[column] for column in columns) for row in rows.records()], drift.summary(rows)


def repriced(warehouse, new_model="null", new_tier="null"):
    calls = f"select *, {new_model} as new_model, {new_tier} as new_tier from stored_calls()"
    with reader.connect(warehouse.home) as snapshot:
        reprice(snapshot, warehouse.home, calls)
        return reader.fetch(snapshot, "from repriced order by started_at").records()


def test_a_different_model_is_priced_and_a_different_effort_is_counted(warehouse):
    warehouse.configure(ALIASES)
    warehouse.load(
        call("a", "manager-git", OPUS, read=50_000, write=10_000),
        call("b", "manager-spec", SONNET),
        call("c", "manager-docs", OPUS, {names.EFFORT: "max"}),
        call("d", "Explore", "claude-sonnet-4-5-20250929", {names.EFFORT: "low"}),
        call("e", "reviewer", OPUS),
        call("f", "manager-git", OPUS, {names.PURPOSE: "compaction"}),
    )
    rows, said = check(warehouse, "agent", "drift", "calls", "declared_usd", "drift_usd")
    assert rows == [
        # 40k in, 50k read, 10k written and 10k out: $0.5375 on Opus and $0.215 on Sonnet.
        ("manager-git", "model", 1, Decimal("0.215"), Decimal("0.3225")),
        ("manager-spec", "model", 1, Decimal("0.75"), Decimal("-0.45")),
        ("manager-docs", "effort", 1, None, None),
        ("Explore", "none", 1, None, None),
        ("reviewer", "undeclared", 1, None, None),
    ]
    assert "$0.1275 less" in said[0]
    assert "another effort (1)" in said[1]


@pytest.mark.parametrize(
    ("declared", "observed", "verdict"),
    [
        ("sonnet", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "none"),
        ("claude-sonnet-4-5", "claude-sonnet-4-5@20250929", "none"),
        ("claude-sonnet-5", "claude-sonnet-5-6", "model"),
        ("opus[1m]", "claude-opus-5[1m]", "none"),
        ("glm-5.3", "GLM-5.3", "none"),
        ("gpt-5", "gpt-5-mini", "model"),
        ("inherit", OPUS, "none"),
        ("opus", None, "unknown"),
    ],
)
def test_what_counts_as_the_declared_model(warehouse, declared, observed, verdict):
    warehouse.home.settings.write_text(f'routing.agents.a.model = "{declared}"')
    warehouse.load(call("a", "a", observed))
    assert check(warehouse, "drift")[0] == [(verdict,)]


def test_an_unpriced_model_on_either_side_is_not_free(warehouse):
    warehouse.configure('routing.agents.a.model = "in-house"')
    warehouse.load(call("a", "a", OPUS), call("b", "manager-git", "in-house"))
    rows, said = check(warehouse, "drift", "drift_usd", "unpriced_calls")
    assert rows == [("model", None, 1)] * 2
    assert said == ["Not in the drift: calls whose cost on either model is unknown (2)."]


def test_a_flat_plan_drifts_only_at_list_price(warehouse):
    warehouse.configure(f'{ALIASES}[[billing]]\naccount = "seats"\nplan = "max"')
    warehouse.load(call("a", "manager-git", OPUS))
    assert check(warehouse, "drift_usd", "drift_list_usd")[0] == [(0, Decimal("0.45"))]


def test_the_main_thread_is_held_to_its_specs_tier_and_phase(warehouse):
    warehouse.configure(ALIASES)
    work = {names.SPEC_ID: "SPEC-A-001", names.SPEC_PHASE: "mx"}
    warehouse.load(call("a", "main", OPUS, work), call("b", "custom", OPUS, work))
    assert check(warehouse, "drift")[0] == [("unknown",), ("undeclared",)]
    rows, _ = check(warehouse, "drift", "drift_usd", tiers={"SPEC-A-001": "S"})
    assert rows == [("model", Decimal("0.45")), ("unknown", None)]


def test_other_repositories_and_earlier_days_are_left_out(warehouse):
    warehouse.load(
        call("a", "manager-git", OPUS, {names.REPOSITORY: "o'shop"}),
        call("b", "manager-git", OPUS, {names.REPOSITORY: "other"}),
        call("c", "manager-git", OPUS, at=86_400),
    )
    assert check(warehouse, "calls", repository="o'shop")[0] == [(2,)]
    assert check(warehouse, "calls", filters=reports.Filters(dt.date(2026, 12, 11)))[0] == [(1,)]


def test_repricing_with_no_change_gives_the_metered_cost_and_a_batch_half(warehouse):
    warehouse.configure('[[price]]\nmodel = "claude-*"\ndiscount_percent = 10')
    warehouse.load(
        call("a", "a", OPUS, read=50_000, write=10_000),
        call("b", "a", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", tokens=(300_000, 9), at=1),
        call("c", "a", "glm-5.3", {names.PROVIDER: "ollama"}, at=2),
    )
    for row in repriced(warehouse):
        for column in ("list_usd", "cost_usd", "cost_basis", "cost_note"):
            assert row[f"new_{column}"] == row[column]
    assert repriced(warehouse, new_tier="'batch'")[0]["new_list_usd"] == Decimal("0.5375") / 2


def test_moving_80_percent_to_a_model_at_a_fifth_of_the_price_saves_64_percent(warehouse):
    warehouse.configure('[[price]]\nmodel = "glm-5.3"\ninput = 1\noutput = 5')
    workers = [call(label, "w", "glm-5.3", {names.PROVIDER: "zai"}) for label in "abcd"]
    warehouse.load(call("leader", "main", OPUS), *workers)
    rows = repriced(warehouse, f"'{OPUS}'")
    actual, leaders = (sum(row[column] for row in rows) for column in ("cost_usd", "new_cost_usd"))
    assert 1 - actual / leaders == Decimal("0.64")
