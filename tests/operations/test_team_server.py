"""A server as a team runs it: TLS under a private authority, two tokens, and Prometheus."""

import json
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from specmeter.warehouse import reader
from tests.support import budgets, claude_code, corpus, loopback, numbered
from tests.support.git import repository
from tests.support.server import FREE_PORTS, environment, request, serve, wait_for
from tests.support.shell import specmeter

TOKENS = {"SPECMETER_TOKEN": "may-send", "SPECMETER_READ_TOKEN": "may-read"}
CERTIFICATE = "OTEL_EXPORTER_OTLP_CERTIFICATE"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    issued = authority.issue_cert("localhost")
    files = SimpleNamespace(ca=folder / "ca", cert=folder / "cert", key=folder / "key")
    authority.cert_pem.write_to_path(files.ca)
    issued.cert_chain_pems[0].write_to_path(files.cert)
    issued.private_key_pem.write_to_path(files.key)
    return files


@pytest.fixture(scope="module")
def team(tmp_path_factory, pem):
    folder = tmp_path_factory.mktemp("team")
    (folder / "home").mkdir()
    (folder / "home/specmeter.toml").write_text(budgets.PRICE)
    with serve(folder, f"--tls-cert={pem.cert}", f"--tls-key={pem.key}", env=TOKENS) as server:
        yield server


@pytest.fixture
def call(team, pem):
    def call(path, token, body=None):
        headers = {"Authorization": f"Bearer {token}", **numbered.PROTOBUF}
        trust = ssl.create_default_context(cafile=pem.ca)
        return request(team.http_url + path, body, headers, trust=trust)

    return call


@pytest.fixture
def sender(tmp_path, pem):
    return environment(tmp_path, SPECMETER_TOKEN="may-send", **{CERTIFICATE: str(pem.ca)})


def arrives(team, relation, condition):
    return wait_for(lambda: reader.query(team.home, f"from {relation} where {condition}").rows)


def test_neither_transport_speaks_plain_text(team):
    with pytest.raises(ConnectionError):
        request(team.http_url.replace("https", "http") + "/health")
    with (
        grpc.insecure_channel(team.grpc_url.removeprefix("https://")) as channel,
        pytest.raises(grpc.RpcError, match="UNAVAILABLE"),
    ):
        channel.unary_unary(EXPORT)(b"", metadata=[("authorization", "Bearer may-send")])


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_instrumentation_sends_over_tls(team, sender, protocol):
    program = """if True:
        import sys
        from specmeter import instrumentation as meter

        meter.setup("job", endpoint=sys.argv[1])
        with meter.agent(sys.argv[2]):
            usage = {"input_tokens": 9, "output_tokens": 0}
            meter.record({"type": "message", "id": sys.argv[2], "model": "m", "usage": usage})
    """
    url = team.grpc_url if protocol == "grpc" else team.http_url
    variables = sender | {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    subprocess.run([sys.executable, "-c", program, url, protocol], env=variables, check=True)
    assert len(arrives(team, "calls", f"agent = '{protocol}'")) == 1


def test_import_sends_only_to_a_collector_that_it_trusts(team, sender):
    command = "import", corpus.CORPUS / "transcripts/codex-all-signals", "--to", team.http_url
    refused = specmeter(sender | {CERTIFICATE: ""}, *command)
    assert (refused.returncode, CERTIFICATE in refused.stderr) == (1, True)
    standard = {CERTIFICATE: "", "SSL_CERT_FILE": sender[CERTIFICATE]}
    assert specmeter(sender | standard, *command).returncode == 0
    assert specmeter(sender, *command, "--again").returncode == 0
    assert arrives(team, "calls", "provider = 'openai'")


def test_setup_hands_the_authority_on_to_the_hook(tmp_path, team, sender):
    assert specmeter(sender, "setup", "claude-code", "--endpoint", team.http_url).returncode == 0
    settings = json.loads(Path(sender["HOME"], ".claude/settings.json").read_text())
    shown = {name: value for name, value in settings["env"].items() if "OTEL_" not in name}
    shop = repository(tmp_path / "shop", "SPEC-HOOK-001")
    subprocess.run(
        ["sh", "-c", settings["hooks"]["SessionStart"][0]["hooks"][0]["command"]],
        input=json.dumps(budgets.event("SessionStart.startup", shop)).encode(),
        env=environment(tmp_path) | shown,
        check=True,
    )
    assert arrives(team, "events", "spec_id = 'SPEC-HOOK-001'")


@claude_code.needs_claude
def test_claude_code_sends_over_tls(tmp_path, team, sender):
    specmeter(sender, "setup", "claude-code", "--endpoint", team.http_url)
    shop = repository(tmp_path / "shop", "SPEC-CLAUDE-001")
    with loopback.serving(claude_code.messages_api({"JOB": []}, [])) as api:
        claude_code.run("JOB", cwd=shop, environment=environment(tmp_path), api=api)
    assert arrives(team, "calls", "spec_id = 'SPEC-CLAUDE-001'")


def test_metrics_need_the_read_token_and_name_a_bounded_number_of_specs(team, call):
    def scrape():
        families = text_string_to_metric_families(call("/metrics", "may-read").body.decode())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    team.wait_until_loaded()
    before = scrape()
    assert [call("/metrics", token).status for token in ("", "may-send")] == [401, 403]
    odd = 'SPEC "quoted\\\n'
    body = b"".join(budgets.call(10, spec=f"SPEC-MANY-{n}").body for n in range(150))
    body += budgets.call(2_500, spec=f"{odd}1").body
    assert call("/v1/traces", "may-send", body).status == 200
    assert call("/v1/traces", "may-send", b"\xff").status == 400
    team.wait_until_loaded()

    after = scrape()
    grown = {key: value - before.get(key, 0) for key, value in after.items()}
    assert grown["specmeter_accepted_requests_total", "traces"] == 1
    assert grown["specmeter_accepted_bytes_total", "traces"] == len(body)
    for reason in ("invalid", "unauthenticated", "forbidden"):
        assert grown["specmeter_rejected_requests_total", reason] == 1
    assert grown["specmeter_spend_usd",] == pytest.approx(4)
    assert after["specmeter_spec_spend_usd", f"{odd}1"] == 2.5
    assert sum(name == "specmeter_spec_spend_usd" for name, *_ in after) == 100
    assert after["specmeter_ready",] == 1


def test_a_mistake_in_keys_or_tokens_is_refused_at_start(tmp_path, pem):
    def refusal(*options, **variables):
        return specmeter(environment(tmp_path, **variables), "serve", *FREE_PORTS, *options).stderr

    assert "go together" in refusal(f"--tls-cert={pem.cert}")
    assert "its own key" in refusal(f"--tls-cert={pem.ca}", f"--tls-key={pem.key}")
    assert "must differ" in refusal(**dict.fromkeys(TOKENS, "same"))
