"""The analyses against the simulator, whose ledger knows the cause of each miss."""

import datetime as dt
import json
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest
from click.testing import CliRunner

from specmeter.cli.commands import advise
from specmeter.cli.commands import cache as cache_command
from specmeter.cli.demo import plan, stage, team
from specmeter.cli.demo.models import MODELS
from specmeter.instrumentation.routing import Routing
from specmeter.warehouse import alternatives, cache, reader
from specmeter.warehouse.reports import Filters
from tests.support import loopback, server

NOW = dt.datetime(2026, 12, 30, 0, 20, tzinfo=dt.UTC)
SEED = 3
SESSIONS = plan.sessions(SEED, NOW)
AVOIDABLE = {
    *("idle_expiry", "model_switch", "effort_switch", "tools_changed", "system_changed"),
    *("parallel_cold_start", "prefix_churn"),
}


def play(sessions, url):
    return [entry for ledger in team.play(sessions, url, SEED) for entry in ledger]


def served(folder, sessions):
    with server.serve(folder) as running:
        ledger = play(sessions, running.http_url)
        stage.wait_until_loaded(running.home)
    return running.home, ledger


def changed(sessions, change):
    def deep(task):
        return change(replace(task, helpers=tuple(map(deep, task.helpers))))

    return [replace(session, task=deep(session.task)) for session in sessions]


def of_role(agent, **settings):
    return lambda t: replace(t, role=replace(t.role, **settings)) if t.role.agent == agent else t


def cost(ledger):
    return sum(entry.cost_usd or 0 for entry in ledger)


def only(agent):
    return Filters(patterns=[("agent", agent)])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return served(tmp_path_factory.mktemp("demo"), SESSIONS)


def excess(ledger):
    """Each avoidable miss, by the ledger alone: its planted cause and what it wasted."""
    sent = {}
    roles = {role.agent: role for role in vars(plan).values() if isinstance(role, plan.Role)}
    for entry in ledger:
        role, model = roles[entry.memo["agent"]], MODELS[entry.model]
        shared = role.system_tokens + 250 * len(role.tools)
        lost = sent.get(entry.memo["thread"], shared) - entry.cache_read_tokens
        sent[entry.memo["thread"]] = entry.input_tokens
        if entry.memo["cause"] in AVOIDABLE and model.rates and lost > 0:
            paid = model.rates.cache_write_long if role.long_cache else model.rates.cache_write
            yield entry, (lost * (paid - model.rates.cache_read)).scaleb(-6)


def test_missed_dollars_get_the_planted_cause(demo):
    home, ledger = demo
    misses = reader.query(home, "select call_id, cause, excess_cost_usd from cache_misses").rows
    found = {call_id: (cause, usd) for call_id, cause, usd in misses}
    planted, named, priced = Counter(), Counter(), Counter()
    for entry, usd in excess(ledger):
        cause = entry.memo["cause"]
        planted[cause] += usd
        if found.get(entry.response_id, [None])[0] == cause:
            named[cause] += usd
            priced[cause] += found[entry.response_id][1]
    assert set(planted) == AVOIDABLE
    for cause, usd in planted.items():
        assert named[cause] >= usd * Decimal("0.95"), cause
        assert priced[cause] == pytest.approx(usd, rel=Decimal("0.05")), cause
    truth = {entry.response_id: entry.memo["cause"] for entry in ledger}
    blamed = {key: cause for key, (cause, _) in found.items() if cause in AVOIDABLE}
    assert blamed == {key: truth[key] for key in blamed}
    assert {cause for cause, _ in found.values()} >= {"first_call", "below_minimum", "compaction"}


def test_healthy_runs_give_no_finding(tmp_path):
    def mend(task):
        role = replace(task.role, long_cache=bool(task.helpers))
        return replace(task, role=role, fault=None, asks_early=True, staggers=True)

    home, ledger = served(tmp_path, changed(SESSIONS, mend))
    assert len(ledger) > 2000
    assert reader.query(home, "select cause, agent from findings").rows == []


def replayed(scenario):
    def predict(home):
        rows = reader.query(home, cache.what_ifs([], Filters())).records()
        return next(row["saving_usd"] for row in rows if row["scenario"] == scenario)

    return predict


def repriced(function, *arguments):
    return lambda home: function(home, *arguments).records()[-1]["saving_usd"]


def routing(agent, model):
    routes = Routing()
    routes.add({"agents": {agent: {"model": model}}}, "test")
    return routes


WHAT_IFS = {
    "short": (replayed("short_lifetime"), of_role("planner", long_cache=False)),
    "stagger": (replayed("stagger"), lambda task: replace(task, staggers=True)),
    "ask": (replayed("ask_earlier"), lambda task: replace(task, asks_early=True)),
    "batch": (repriced(alternatives.batch, only("planner")), of_role("planner", in_batches=True)),
    "model": (
        repriced(alternatives.other_model, only("planner"), "claude-sonnet-5"),
        of_role("planner", model="claude-sonnet-5"),
    ),
    "routing": (
        repriced(alternatives.routed, Filters(), routing("documenter", "claude-opus-5")),
        of_role("documenter", model="claude-opus-5"),
    ),
    "leader": (
        repriced(alternatives.without_workers, Filters()),
        lambda t: of_role("worker", model="claude-opus-5")(t) if "glm" in t.role.model else t,
    ),
}


def rerun(sessions, change):
    with loopback.recording() as sink:
        return play(changed(sessions, change), sink.url)


@pytest.mark.parametrize("name", WHAT_IFS)
def test_a_what_if_predicts_the_run_with_that_change(demo, name):
    (home, ledger), (predict, change) = demo, WHAT_IFS[name]
    saved = cost(ledger) - cost(rerun(SESSIONS, change))
    assert abs(saved) > Decimal("0.1")
    assert predict(home) == pytest.approx(saved, rel=Decimal("0.05"))


def test_the_long_lifetime_predicts_the_run_that_has_it(demo):
    # The replay does not see a tool order that comes round again within the hour.
    def steady(ledger):
        return cost(entry for entry in ledger if entry.memo["spec_id"] != "SPEC-SEARCH-004")

    home, ledger = demo
    saved = steady(ledger) - steady(rerun(SESSIONS, of_role("implementer", long_cache=True)))
    select = """
        select sum(saving_usd) from what_ifs
        where scenario = 'long_lifetime' and agent = 'implementer' and spec_id <> 'SPEC-SEARCH-004'
    """
    assert reader.query(home, select).rows[0][0] == pytest.approx(saved, rel=Decimal("0.05"))


def test_clearing_predicts_the_run_that_clears(tmp_path):
    task = plan.Task(plan.IMPLEMENTER, 58, asks=0.05)
    days = [NOW - dt.timedelta(back) for back in range(1, 7)]
    sessions = [plan.Session("dev-01", day, "SPEC-A-001", "run", task) for day in days]
    home, ledger = served(tmp_path, sessions)
    saved = cost(ledger) - cost(rerun(sessions, lambda task: replace(task, clears_at=100_000)))
    assert saved > Decimal("0.1")
    assert replayed("clear")(home) == pytest.approx(saved, rel=Decimal("0.05"))


def run(command, home, *arguments):
    return CliRunner().invoke(command.command, arguments, env={"SPECMETER_HOME": str(home.path)})


def test_the_commands_show_what_the_relations_hold(demo):
    home, _ = demo
    (first, *_) = found = reader.query(home, "from findings order by rank").records()
    shown = run(advise, home).output
    assert shown.startswith(f"1. ${first['saving_usd']:.2f}")
    assert first["action"] in shown
    assert f"worth ${sum(each['saving_usd'] or 0 for each in found):.2f} together" in shown
    assert len(json.loads(run(advise, home, "--format", "json").output)) == len(found)

    rows = json.loads(run(cache_command, home, "--by", "spec", "--format", "json").output)
    ((saved,),) = reader.query(home, "select sum(saved_usd) from cache_economics").rows
    assert sum(Decimal(row["saved_usd"]) for row in rows) == saved
    assert "prefix_churn" in run(cache_command, home).output
    assert "order only" in run(cache_command, home, "--misses", "1", "--spec", "*SEARCH-004").output
    assert "The workers saved" in run(advise, home, "--what-if", "leader").output
    same = run(advise, home, "--what-if", "model=claude-opus-5", "--agent", "planner")
    assert same.output == "There are no calls that this would change.\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [("faster", "choose cache"), ("model=nothing", "no price on"), ("profile=x", "not one of")],
)
def test_a_bad_what_if_names_the_cause(demo, change, message):
    done = run(advise, demo[0], "--what-if", change)
    assert done.exit_code
    assert message in f"{done.output}{done.exception}"
