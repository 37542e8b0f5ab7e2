import json
import signal
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import loopback
from tests.support.server import environment
from tests.support.shell import specmeter

EMIT = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("app").start_span("work").end()
"""
THEIR_BACKEND = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.example:4317",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "https://logs.example/v1/logs",
    "OTEL_EXPORTER_OTLP_HEADERS": "api-key=theirs",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
}


def run(folder, *arguments, stdin="", **variables):
    variables = environment(folder, **variables)
    return specmeter(variables, "run", "--spec", "SPEC-A-001", *arguments, stdin=stdin)


def seen(folder, *options, **variables):
    program = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    return json.loads(run(folder, *options, "--", *program, **variables).stdout)


def test_an_opentelemetry_program_reports_under_the_spec(tmp_path):
    with loopback.recording() as collector:
        options = ["--agent", "a,b=c 設計%20", "--phase", "run", "--endpoint", collector.url]
        variables = {
            "OTEL_RESOURCE_ATTRIBUTES": "team=pay%2Cments, spec.id = OLD-1,",
            "SPECMETER_TOKEN": "t+k/n==",
        }
        run(tmp_path, *options, "--", sys.executable, "-c", EMIT, **variables)
        request = collector.requests.get(timeout=20)
    resource = ExportTraceServiceRequest.FromString(request.body).resource_spans[0].resource
    expected = {
        "spec.id": "SPEC-A-001",
        "gen_ai.agent.name": "a,b=c 設計%20",
        "spec.phase": "run",
        "team": "pay,ments",
    }
    assert expected.items() <= {(a.key, a.value.string_value) for a in resource.attributes}
    assert request.headers["Authorization"] == "Bearer t+k/n=="


def test_claude_codes_telemetry_is_turned_on_for_the_local_collector(tmp_path):
    assert seen(tmp_path).items() >= {
        ("CLAUDE_CODE_ENABLE_TELEMETRY", "1"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
    }


def test_the_users_own_values_stay_and_their_backend_gets_no_token(tmp_path):
    own = THEIR_BACKEND | {"OTEL_METRICS_EXPORTER": "none"}
    assert seen(tmp_path, SPECMETER_TOKEN="secret", **own).items() >= own.items()


def test_a_given_endpoint_wins_and_gets_neither_their_key_nor_content(tmp_path):
    own = THEIR_BACKEND | {"OTEL_LOG_USER_PROMPTS": "1"}
    variables = seen(tmp_path, "--endpoint", "https://team.example/", **own)
    assert variables["OTEL_EXPORTER_OTLP_ENDPOINT"] == "https://team.example"
    assert variables["GEMINI_TELEMETRY_ENABLED"] == "false"
    assert not variables.items() & own.items()


def test_arguments_input_and_exit_status_pass_through(tmp_path):
    script = 'cat; printf "[%s]" "$@"; exit 42'
    finished = run(tmp_path, "sh", "-c", script, "sh", "--help", "$HOME *", "", stdin="in")
    assert (finished.returncode, finished.stdout) == (42, "in[--help][$HOME *][]")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_ends_the_program_as_it_would_alone(tmp_path, number):
    assert run(tmp_path, "--", "sh", "-c", f"kill -{number:d} $$").returncode == -number


def test_a_program_that_cannot_start_gets_the_shells_status(tmp_path):
    (tmp_path / "notes").write_text("")
    for program, status in [(tmp_path / "missing", 127), (tmp_path / "notes", 126)]:
        finished = run(tmp_path, "--", program)
        assert finished.returncode == status
        assert str(program) in finished.stderr


def test_an_unset_shell_variable_is_no_spec(tmp_path):
    finished = run(tmp_path, "--spec", "", "--", "echo", "ran")
    assert (finished.returncode, finished.stdout) == (2, "")
