"""What is kept of a record, and what is not."""

import contextlib
import multiprocessing.spawn
from concurrent.futures import BrokenExecutor

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from specmeter.collector import loader, otlp
from specmeter.collector.batches import Batches
from specmeter.collector.decoder import Decoder
from specmeter.instrumentation import hidden
from specmeter.warehouse import inbox, reader
from tests.support import server, shell
from tests.support.telemetry import event, point, span, usage

SECRET = "the launch code is 0000"


def test_text_is_reduced_to_its_length_unless_allowed(warehouse):
    attributes = {
        "output": SECRET,
        "pin": "0000",
        "code": "0000",
        "db.password": 1234,
        "specmeter.api_key": SECRET,
        "messages": [SECRET],
        "blob": SECRET.encode(),
        "retries": 3,
        "score": 0.5,
        "cached": True,
        "wait_ms": "85",
        "error_class": "timeout",
    }
    resource = {"host.name": "box", "process.command_args": [SECRET], "db.password": SECRET}

    warehouse.load(span("a", attributes, resource=resource))

    ((kept, sender),) = warehouse.rows("select attributes, resource from spans")
    assert kept.pop("messages.length")
    assert kept == {
        "output.length": "23",
        "code.length": "4",
        "blob.length": "23",
        "retries": "3",
        "score": "0.5",
        "cached": "true",
        "wait_ms": "85",
        "error_class": "timeout",
    }
    assert sender == {"host.name": "box", "service.name": "app"}


def test_no_signal_stores_content_even_of_a_record_that_is_set_aside(warehouse):
    attributes = usage(-1, 5) | {"gen_ai.input.messages": SECRET, "prompt_tokens": SECRET}
    tool_output = {"output.value": '{"id": "launch-code", "status": "open"}'}

    warehouse.load(
        span("a", attributes),
        span("b", tool_output),
        event("details", attributes, body=SECRET),
        point("requests", {"query": SECRET}, 1),
    )

    stored = warehouse.rows("from stored_records()")
    assert len(stored) == 4
    assert "launch" not in repr(stored)


def test_names_lose_the_tasks_messages_and_queries_that_they_quote(warehouse):
    warehouse.load(
        span("a", {"error.type": f"BadRequest: {SECRET}"}, name=f"Task: {SECRET}"),
        span("b", {}, name="GET /search?q=launch", at=1),
        span("c", {}, name=f"Check that {SECRET}", at=2, resource={"db": "pg://u:launch@h/db"}),
    )

    assert warehouse.rows(
        "select name, error_type, resource['db'] from spans order by started_at"
    ) == [
        ("Task", "BadRequest", None),
        ("GET /search", None, None),
        ("Check", None, "pg://h/db"),
    ]


def test_a_resource_keeps_its_labels_and_no_command_or_secret(warehouse):
    labels = {
        "team": "Research & Development [EU]",
        "host.name": "Ann's laptop",
        "author": "ann",
        "cloud.resource_id": "arn:aws:lambda:eu-west-1:1:function:sk-prod-worker-000123-a",
        "service.name": "token service",
    }
    named = (
        *("container.command_line", "OPENAI_KEY", "auth", "jwt", "db.pwd", "github.token.value"),
        *("slack.webhook", "db.connection_string", "gen_ai.prompt", "specmeter.secret"),
    )
    shaped = (
        *("Server=x;Pw=launch", "Bearer launch", "sk-ant-launch0123456789", ["--key", "launch"]),
        "Please find out why the launch of the rocket was put off",
    )
    resource = labels | dict.fromkeys(named, "launch") | {f"n{n}": v for n, v in enumerate(shaped)}

    warehouse.load(span("a", {}, resource=resource))

    assert warehouse.value("select resource from spans") == labels


def test_a_url_loses_its_secrets_and_nothing_else(warehouse):
    stored_as = {
        "https://ann:launch@h/x": "https://h/x",
        "https://launch@h:8443/@scope": "https://h:8443/@scope",
        "pg://app:a/launch?@db/x": "pg://db/x",
        "https://h:8443?user=a@b.example&API_KEY=launch&n=1": "https://h:8443?user=a@b.example&API_KEY=&n=1",
        "https://h/cb#access_token=launch": "https://h/cb#access_token=",
        '{"a":"https://h?sig=launch","b":2}': '{"a":"https://h?sig=","b":2}',
        "slack://channel?team=T1&id=C1": "slack://channel?team=T1&id=C1",
    }
    for at, url in enumerate(stored_as):
        attributes = {"gen_ai.conversation.id": url, "http.route": url}
        options = {"name": f"GET {url}", "resource": {"service.version": url}, "at": at}
        inbox.post(warehouse.home, [span(url, attributes, **options)])

    found = warehouse.load().rows("""
        select conversation_id, attributes['http.route'], resource['service.version']
        from spans order by started_at
    """)
    assert found == [(url, url, url) for url in stored_as.values()]
    assert "launch" not in repr(warehouse.rows("from stored_records()"))


def test_users_extend_the_allow_list(warehouse):
    warehouse.configure('[content]\nkeep = ["app.*"]')

    warehouse.load(span("a", {"app.feature": "search", "app.tags": ["a", "b"]}))

    kept = {"app.feature": "search", "app.tags": '["a", "b"]'}
    assert warehouse.value("select attributes from spans") == kept


def test_events_that_differ_only_in_content_are_two_and_a_resend_is_one(warehouse):
    first, second = (event("details", usage(10, 1) | {"prompt": text}) for text in "ab")
    warehouse.load(first, second)

    warehouse.configure('[content]\nkeep = ["prompt"]')
    warehouse.load(first)

    assert warehouse.value("select count(*) from calls") == 2


def test_spans_without_ids_or_times_still_count_once(warehouse):
    body = """{"resourceSpans": [{"scopeSpans": [{"spans": [
        {"attributes": [{"key": "gen_ai.usage.input_tokens", "value": {"intValue": 7}}]},
        {"attributes": [{"key": "gen_ai.usage.input_tokens", "value": {"intValue": 9}}]},
        {}
    ]}, {}]}, {}]}"""
    request = otlp.to_request("traces", body.encode(), is_json=True)

    warehouse.load(request).load(request, inbox.Request("logs", b""))

    assert warehouse.rows("select uncached_input_tokens from calls order by all") == [(7,), (9,)]


def test_a_name_longer_than_the_limit_is_cut(warehouse):
    warehouse.load(span("a", usage(1, 1, model="m" * 100_000), name="n" * 100_000))

    assert warehouse.rows("select length(name), length(model) from spans") == [(128, 512)]


def test_deeply_nested_content_costs_no_usage(warehouse):
    texts = ["[" * depth + "]" * depth for depth in (900, 2000, 20_000, 50_000, 200_000)]
    contents = [dict.fromkeys(hidden.READERS, text) for text in texts]

    warehouse.load(*(span(str(n), usage(9, 1) | each) for n, each in enumerate(contents)))

    assert warehouse.value("select sum(output_tokens) from usage") == len(texts)


@pytest.mark.parametrize("damage", ["request", "file"])
def test_what_cannot_be_decoded_is_set_aside_and_the_rest_loads(warehouse, damage):
    good = [span("a", usage(10, 1)), span("b", usage(20, 2))]
    if damage == "file":
        inbox.add(warehouse.home, b"\xc1 torn", inbox.REQUESTS_SUFFIX)
    else:
        good.insert(1, inbox.Request("traces", b"\x0a\x7f cut short"))

    warehouse.load(*good)

    assert warehouse.value("select sum(output_tokens) from usage") == 3
    assert damage in warehouse.value("select reason from set_aside")


def test_a_request_that_crashes_the_process_is_set_aside_at_the_next_start(home, tmp_path):
    # The receiver refuses this. Groups nested so deep overflow the native decoder's stack.
    deep = inbox.Request("traces", b"\x13" * 3_000_000)
    inbox.post(home, [span("a", usage(10, 1)), deep, span("b", usage(20, 2))])
    variables = server.environment(tmp_path, home)
    assert shell.specmeter(variables, "report").returncode < 0

    assert shell.specmeter(variables, "report").returncode == 0

    found = "select (select sum(output_tokens) from usage), (select count(*) from set_aside)"
    assert reader.query(home, found).rows == [(3, 1)]
    assert home.crashes.read_text() == ""


def test_no_request_is_set_aside_because_the_decoders_own_process_cannot_start(home, monkeypatch):
    home.crashes.write_text("Fatal Python error: Segmentation fault")
    waiting = inbox.post(home, [span("a", usage(10, 1))])
    monkeypatch.setattr(multiprocessing.spawn, "get_command_line", lambda **_: ["python", "-c", ""])

    with pytest.raises(BrokenExecutor):
        loader.drain(home)

    assert waiting.exists()
    assert reader.query(home, "from set_aside").rows == []


def test_a_batch_of_tiny_records_is_bounded_by_their_number(home):
    empty = ExportLogsServiceRequest(
        resource_logs=[{"scope_logs": [{"log_records": [{}] * 90_000}]}]
    )
    inbox.post(home, [inbox.Request("logs", empty.SerializeToString())] * 5)

    with contextlib.closing(Decoder(home)) as decoder:
        waiting = Batches(home, decoder)
        sizes = [len(work.content) for work in iter(lambda: waiting.take(()), None)]

    assert sizes == [180_000, 180_000, 90_000]
