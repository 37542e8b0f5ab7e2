import json

import pytest

from specmeter.instrumentation.budgets import context, statusline
from specmeter.instrumentation.budgets.context import Context
from tests.support import loopback
from tests.support.budgets import PRICE, SPEC, call, event
from tests.support.git import repository
from tests.support.server import environment
from tests.support.shell import specmeter

EXPIRY = 1798884617


@pytest.fixture(autouse=True)
def no_overrides(monkeypatch):
    monkeypatch.delenv("MOAI_STATUSLINE_CONTEXT_SIZE", raising=False)
    monkeypatch.delenv("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", raising=False)


def parts(tokens, *, left=600, ttl="5m", model="claude-opus-5-6", cwd="/", read_ratio=None):
    status = event("statusLine.after-call", cwd, model={"id": model})
    status["context_window"]["current_usage"] = {"cache_read_input_tokens": tokens}
    status["prompt_cache"]["ttl"] = ttl
    return list(statusline.context_parts(status, read_ratio, EXPIRY - left))


@pytest.mark.parametrize(
    ("window", "compact", "soft", "hard"),
    [
        (1_000_000, 85, 500_000, 950_000),
        (500_000, 85, 250_000, 475_000),
        (256_000, 85, 230_400, 243_200),
        (200_000, 85, 180_000, 190_000),
        (1_000_000, 60, 500_000, 700_000),
        (200_000, 60, 180_000, 180_000),
    ],
)
def test_handoff_marks(window, compact, soft, hard):
    def advice(tokens):
        return Context(tokens, window, compact).handoff

    assert (advice(soft - 1), advice(hard)) == (None, "now")
    assert soft == hard or advice(soft) == advice(hard - 1) == "soon"


def test_the_gauge_is_scaled_to_compaction(monkeypatch):
    assert f"{Context(500_000, 1_000_000).gauge:.1%}" == "58.8%"
    monkeypatch.setenv("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "60")
    assert parts(300_000)[0].endswith(" 50%")


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("GLM-5.3", 1_000_000),
        ("z-ai/glm-5.2", 1_000_000),
        ("glm-5.1", 200_000),
        *[(f"glm-{version}", 128_000) for version in ("5", "4.7", "4.6", "4.5", "4.5-air")],
        ("claude-opus-5-6", 180_000),
    ],
)
def test_glms_window_is_corrected(model, window):
    assert context.window(model, 180_000, {}) == window


def test_the_users_window_beats_the_table(tmp_path, monkeypatch):
    shop = repository(tmp_path / "shop", "main")
    (shop / ".moai/config/sections").mkdir(parents=True)
    text = 'llm:\r\n glm:\r\n  context_windows:\r\n   # glm-5.3: 999\r\n   "glm-5": 400000\r\n'
    (shop / ".moai/config/sections/llm.yaml").write_text(text)
    assert parts(170_000, model="glm-5.3", cwd=shop)[0].endswith(" 50%")
    monkeypatch.setenv("MOAI_STATUSLINE_CONTEXT_SIZE", "800000")
    assert parts(170_000, model="glm-5.3", cwd=shop)[0].endswith(" 25%")


@pytest.mark.parametrize(
    ("tokens", "options", "expected"),
    [
        (200_000, {}, ["cache 37% hit, cold in 10m", "/clear is cheaper after 4 turns"]),
        (200_000, {"ttl": "1h"}, ["cache 37% hit, cold in 10m", "/clear is cheaper after 7 turns"]),
        (200_000, {"read_ratio": 0.025, "left": 59}, ["cache 37% hit, cold in 59s"]),
        (50_001, {"left": 0}, ["cache 37% hit, cold", "/clear is cheaper now"]),
        (50_000, {"left": 0}, ["cache 37% hit, cold"]),
    ],
)
def test_when_clearing_is_cheaper(tokens, options, expected):
    assert parts(tokens, **options)[1:] == expected


def test_the_line(tmp_path, warehouse):
    shop = repository(tmp_path / "shop", f"feature/{SPEC}")

    def line(name, **fields):
        status = json.dumps(event(f"statusLine.{name}", shop, **fields))
        with loopback.recording() as collector:
            options = "statusline", "--endpoint", collector.url
            finished = specmeter(environment(tmp_path), *options, stdin=status)
        assert (finished.returncode, finished.stderr) == (0, "")
        return finished.stdout.removesuffix("\n")

    assert line("start") == SPEC
    warehouse.configure(PRICE)
    warehouse.load(call(4_200))
    assert (
        line("after-call", prompt_cache=None) == f"{SPEC} $4.20 | context ░░░░░ 1% | cache 61% hit"
    )
    warehouse.configure(PRICE + '[[budget]]\nspec = "*"\nusd = 10\n')
    warehouse.load(call(100, model="mystery"))
    assert line("start") == f"{SPEC} $4.20 of $10.00 (42%) + unpriced"
    (shop / "specmeter.toml").write_text('[[budget]]\nspec = "*"\ntokens = 5000\n')
    assert line("start") == f"{SPEC} $4.20 + unpriced | 4,300 of 5,000 tokens (86%)"
