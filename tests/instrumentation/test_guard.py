import pickle
import time

import pytest

from specmeter import instrumentation as meter
from specmeter.instrumentation import budgets
from specmeter.warehouse.inbox import Request
from tests.support import emitted, loopback
from tests.support.budgets import PRICE, SPEC, call, spec_folder
from tests.support.git import repository


@pytest.fixture
def guard(tmp_path, home, monkeypatch):
    monkeypatch.setenv("SPECMETER_HOME", str(home.path))
    monkeypatch.chdir(repository(tmp_path / "shop", "main"))
    with loopback.recording() as collector:
        yield lambda *spec, **options: budgets.Guard(*spec, endpoint=collector.url, **options)


def test_a_budget_warns_and_then_raises_with_the_resume_message(tmp_path, warehouse, guard, caplog):
    warehouse.configure(PRICE + '[[budget]]\nspec = "*"\nagent = "writer"\ntokens = 30000\n')
    progress = spec_folder(tmp_path / "shop")
    running = guard(agent="writer")
    with meter.spec(SPEC):
        warehouse.load(call(22_500, agent="writer"))
        running.check()
        running.check()
        assert caplog.text.count("22,500 of 30,000 tokens") == 1
        warehouse.load(call(4_500, agent="writer"))
        with pytest.raises(budgets.BudgetExceeded, match="90% of its budget") as raised:
            running.check("Write chapter 2")
        guard(agent="writer").check()
    running.check()
    stop = pickle.loads(pickle.dumps(raised.value))
    assert stop.progress == progress
    assert "Run: Write chapter 2" in stop.resume_message
    assert stop.resume_message in progress.read_text()


def test_a_budget_that_cannot_see_the_programs_spend_is_pointed_out(tmp_path, guard, caplog):
    (tmp_path / "shop/specmeter.toml").write_text("[[budget]]\nusd = 1\n")
    guard().check()
    assert "attributes={'vcs.repository.name': 'shop'}" in caplog.text


@pytest.mark.parametrize(("key", "owner"), [("repository", "shop"), ("user", "dev")])
def test_a_programs_spend_counts_for_its_user_and_repository(
    warehouse, guard, monkeypatch, key, owner
):
    monkeypatch.setenv("LOGNAME", "dev")
    warehouse.configure(f'[[budget]]\n{key} = "{owner}"\ntokens = 1\n')
    with emitted.exporting() as wire:
        meter.record(emitted.message())
        assert wire.telemetry.flush()
        warehouse.load(*(Request("traces", sent.body) for sent in wire.requests("traces")))
        with pytest.raises(budgets.BudgetExceeded, match=owner):
            guard().check()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"attributes": {"user.name": "bot", "vcs.repository.name": "api"}}, ["bot", "api"]),
        ({"clock": lambda: 1}, [None, None]),
    ],
)
def test_a_stated_or_simulated_sender_is_not_this_user(guard, options, expected):
    with emitted.exporting(**options) as wire:
        meter.record(emitted.message())
        sender = wire.one("chat").resource
    assert [sender.get("user.name"), sender.get("vcs.repository.name")] == expected


def test_iterations_are_capped(guard):
    capped = guard(SPEC, max_iterations=2)
    capped.check()
    capped.check()
    with pytest.raises(budgets.IterationsExceeded, match="cap of 2 iterations") as raised:
        capped.check()
    assert f"ultrathink. {SPEC} run entering." in raised.value.progress.read_text()


def test_the_rate_is_capped_over_a_sliding_minute(guard, monkeypatch):
    capped, outcomes = guard(max_calls_per_minute=2), []
    for second in (0, 30, 59, 60, 89, 90):
        monkeypatch.setattr(time, "monotonic", lambda second=second: 1000.0 + second)
        try:
            outcomes.append(capped.check())
        except budgets.CallRateExceeded:
            outcomes.append(second)
    assert outcomes == [None, None, 59, None, 89, None]


def test_an_unusable_home_stops_nothing_but_the_caps_hold(home, guard):
    (home.path / "budgets").write_text("in the way")
    capped = guard(SPEC, max_iterations=1)
    capped.check()
    with pytest.raises(budgets.Stopped):
        capped.check()
