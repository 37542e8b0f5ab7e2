import fnmatch
import tomllib
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specmeter.instrumentation.budgets import declared, resume, rules
from specmeter.instrumentation.budgets.rules import Account, Standing
from specmeter.warehouse import settings as home_settings
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from tests.support.git import repository


@pytest.mark.parametrize(
    ("used", "level"),
    [(22_499, 0), (22_500, 75), (26_999, 75), (27_000, 90), (29_999, 90), (30_000, 100)],
)
def test_thresholds_of_30000_tokens(used, level):
    assert Standing(Account("", "", "a", ""), "tokens", 30_000, used, 0).level == level


def test_dollars_are_exact():
    (budget,) = rules.parse([tomllib.loads("usd = 0.7", parse_float=Decimal)])
    levels = [
        Standing(Account("", "", "", ""), "usd", budget.limit, nanos, 0).level
        for nanos in (629_999_999, 630_000_000)
    ]
    assert levels == [75, 90]


@settings(derandomize=True, deadline=None)
@given(st.text("aB*", min_size=1, max_size=6), st.text("Ab", min_size=1, max_size=6))
def test_patterns_match_as_a_shells_stars_do(pattern, text):
    assert rules.matches(pattern, text) == fnmatch.fnmatchcase(text.lower(), pattern.lower())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[budget]\nusd = 1", "two pairs of brackets"),
        ("[[budget]]\nspec = 'a'", "`usd` or `tokens`"),
        ("[[budget]]\nusd = 1\n[[budget]]\nusd = '5'", "number 2 needs a number"),
        *[(f"[[budget]]\nusd = {bad}", "above 0") for bad in ("0", "-1", "nan", "inf", "true")],
        ("[[budget]]\nusd = 1e999999", "above 0"),
        ("[[budget]]\nusd = 1\nper = 'week'", '"day" or "month"'),
        ("[[budget]]\nusd = 1\nspecs = 'a'", "unknown key 'specs'"),
        ("[[budget]]\nusd = 1\nspec = ''", "text for `spec`"),
        ("[[budget]]\nusd = 1\nspec = 'a'\nteam = 'b'", "both `spec` and `team`"),
        ("[budgets]\nwebhook = 'file:///hunter2'", "http or https"),
        ("[budgets]\ntime_zone = 'Tokyo'", "Asia/Tokyo"),
        ("[budgets]\nlanguage = 'fr'", "language"),
    ],
)
def test_a_mistake_in_the_settings_is_named(home, text, cause):
    home.settings.write_text(text)
    with pytest.raises(SpecmeterError, match=cause) as refusal:
        home_settings.load(home)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("variable", "expected"), [("XDG_DATA_HOME", "given/specmeter"), ("SPECMETER_HOME", "given")]
)
def test_the_environment_names_the_home(tmp_path, monkeypatch, variable, expected):
    monkeypatch.delenv("SPECMETER_HOME", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "given"))
    assert Home.default().path == tmp_path / expected


@pytest.mark.parametrize("heading", ["[[budgets]]", "[budgets]", "[[Budget]]", "[[bugdet]]"])
def test_a_limit_under_another_heading_is_a_mistake(tmp_path, heading):
    shop = repository(tmp_path / "shop", "main")
    (shop / "specmeter.toml").write_text(f"{heading}\nusd = 10\n")
    for found in (declared.of_home(shop), declared.of_repository(str(shop))):
        assert f"not under `{heading.strip('[]')}`" in found.problem


def test_the_resume_message_keeps_to_its_limits():
    many = [f"{number}\n\x1b" + "x" * 300 for number in range(9)]
    lines = resume.Resume("S", "run", "abcdef", "id", many, "Go", "Then").message("en").split("\n")
    assert "applied lessons: a, b, c, d" in lines
    assert [(line[:6], len(line)) for line in lines if "xxx" in line] == [
        (f"{number + 1}) {number}  ", 200) for number in range(4)
    ]
