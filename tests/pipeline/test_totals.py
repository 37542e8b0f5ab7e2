"""Usage known only as totals enters as the remainder beyond the itemised calls."""

from decimal import Decimal

from specmeter.instrumentation import names
from tests.support.telemetry import CLAUDE_CODE, CUMULATIVE, SONNET, event, point, span, usage

PROCESS = {"service.instance.id": "worker-1"}
OUTPUT = "select is_remainder, sum(output_tokens) from usage group by all order by all"
HOUR = 3600


def counter(value, model=SONNET, **options):
    attributes = {"session.id": "s", "type": "output", "model": model}
    return point("claude_code.token.usage", attributes, value, scope=CLAUDE_CODE, **options)


def running(value, **options):
    return counter(value, temporality=CUMULATIVE, **options)


def request(output, at=0, model=SONNET):
    attributes = {"session.id": "s", "model": model, "input_tokens": 1, "output_tokens": output}
    return event("api_request", attributes, at=at, scope=CLAUDE_CODE)


def histogram(input, output, samples, **options):
    return [
        point(
            "gen_ai.client.token.usage",
            {"gen_ai.token.type": kind, "gen_ai.request.model": SONNET},
            value,
            samples=samples,
            resource=PROCESS,
            **options,
        )
        for kind, value in {"input": input, "output": output}.items()
    ]


def cost_state(conversation, value, at):
    attributes = {
        names.CONVERSATION_ID: conversation,
        names.TOKEN_TYPE: "output",
        names.RESPONSE_MODEL: SONNET,
    }
    scope = f"{names.TRANSCRIPT_SCOPE}.claude-code"
    metric = names.SESSION_TOKENS_METRIC
    return point(metric, attributes, value, at=at, temporality=CUMULATIVE, scope=scope)


def test_a_remainder_is_priced_and_shrinks_as_its_calls_arrive(warehouse):
    warehouse.load(counter(1000))
    assert warehouse.rows("select calls, is_remainder, cost_usd from usage") == [
        (0, True, Decimal("0.01"))
    ]
    assert warehouse.load(request(300)).rows(OUTPUT) == [(False, 300), (True, 700)]
    assert warehouse.load(request(700, at=1)).rows(OUTPUT) == [(False, 1000)]


def test_running_totals_give_differences_within_each_run(warehouse):
    warehouse.load(running(400, at=20), running(50, start=30, at=40))
    warehouse.load(running(5, at=10), running(400, at=25), running(80, start=30, at=50))

    assert warehouse.rows(OUTPUT) == [(True, 480)]


def test_a_series_of_unknown_origin_starts_from_its_first_value(warehouse):
    warehouse.load(running(9000, start=10, at=10), running(9100, start=10, at=20))

    assert warehouse.rows(OUTPUT) == [(True, 100)]


def test_a_counter_that_falls_has_been_reset(warehouse):
    warehouse.load(running(500, at=10), running(20, at=20), running(30, at=30))

    assert warehouse.rows(OUTPUT) == [(True, 530)]


def test_a_call_and_its_point_may_fall_in_different_hours(warehouse):
    warehouse.load(request(300, at=HOUR - 1), counter(300, at=HOUR + 1))
    warehouse.load(counter(40, model="claude-haiku-4-5", at=HOUR + 1))

    remainders = warehouse.rows("select model, output_tokens from usage where is_remainder")
    assert remainders == [("claude-haiku-4-5", 40)]


def test_a_conversations_totals_cover_its_calls_under_any_model_name(warehouse):
    warehouse.load(request(300, model="glm-5.3"), counter(300, model=f"{SONNET}[1m]"))

    assert warehouse.rows(OUTPUT) == [(False, 300)]


def test_a_fork_does_not_count_what_it_inherits(warehouse):
    warehouse.load(cost_state("fork", 1500, at=20))
    warehouse.load(cost_state("parent", 1000, at=10), cost_state("parent", 1200, at=30))

    assert warehouse.rows(OUTPUT) == [(True, 1700)]


def test_a_histogram_sent_twice_counts_once_and_has_no_price(warehouse):
    warehouse.load(*histogram(1000, 100, 2), *histogram(1000, 100, 2, scope="other"))
    warehouse.load(span("a", usage(400, 30, read=350), resource=PROCESS))

    assert warehouse.rows(
        "select uncached_input_tokens, output_tokens, cost_usd, cost_basis "
        "from usage where is_remainder"
    ) == [(600, 70, None, "unpriced")]


def test_a_call_seen_by_two_processes_is_in_the_totals_of_both(warehouse):
    gateway = {"service.instance.id": "gateway"}
    warehouse.load(
        span("a", usage(400, 30, id="msg_1"), resource=PROCESS),
        span("b", usage(400, 30, id="msg_1"), resource=gateway, scope="com.anthropic.sdk.python"),
        *histogram(400, 30, 1),
    )

    assert warehouse.rows(OUTPUT) == [(False, 30)]


def test_a_histogram_may_name_the_model_that_was_asked_for(warehouse):
    answered = usage(400, 30) | {names.RESPONSE_MODEL: "claude-opus-5"}

    warehouse.load(span("a", answered, resource=PROCESS), *histogram(400, 30, 1))

    assert warehouse.rows(OUTPUT) == [(False, 30)]


def test_totals_that_cannot_be_true_are_set_aside(warehouse):
    warehouse.load(counter(-5), counter(float("nan"), at=2), counter(1e300, at=3), counter(7, at=4))

    assert warehouse.rows(OUTPUT) == [(True, 7)]
    assert warehouse.value("select count(*) from set_aside") == 3
