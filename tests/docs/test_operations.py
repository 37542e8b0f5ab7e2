"""The guide from start to end: its unit's own command, on loopback and under a scratch root."""

import configparser
import gzip
import os
import re
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
import yaml

from specmeter.warehouse.home import Home
from tests.support import numbered
from tests.support.pages import DOCS, blocks
from tests.support.server import environment, request, serve
from tests.support.shell import SPECMETER

PAGE = DOCS / "operations.md"
TOKENS, *STEPS, MERGE, MERGE_ON_SPARK = blocks(PAGE, "bash")
(UNIT,) = blocks(PAGE, "ini")
COLLECTOR, SCRAPE, ALERTS = blocks(PAGE, "yaml")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    places = {"/opt/specmeter/bin/specmeter": SPECMETER, "analysts": str(os.getgid())}

    def here(text):
        text = re.sub(r"/(etc|var|mnt)/", rf"{root}/\1/", text)
        return re.sub("|".join(places), lambda found: places[found[0]], text)

    def run(script, variables):
        variables = variables | {"PATH": f"{Path(SPECMETER).parent}:{os.environ['PATH']}"}
        return subprocess.check_output(["bash", "-ec", here(script)], env=variables, text=True)

    run(TOKENS, environment(root))
    authority = trustme.CA()
    issued = authority.issue_cert("localhost")
    for folder in ("ssl", "prometheus"):
        (root / "etc" / folder).mkdir()
    authority.cert_pem.write_to_path(root / "etc/ssl/team-ca.pem")
    issued.cert_chain_pems[0].write_to_path(root / "etc/specmeter/cert.pem")
    issued.private_key_pem.write_to_path(root / "etc/specmeter/key.pem")

    # What systemd does with the unit.
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read_string(here(UNIT).replace("\\\n", ""))
    service = unit["Service"]
    for name, path in re.findall(r"LoadCredential=(\w+):(.*)", here(UNIT)):
        shutil.copy(path, root / name)
    lines = [service["Environment"], *Path(service["EnvironmentFile"]).read_text().split()]
    variables = dict(line.split("=") for line in lines)
    command = service["ExecStart"].replace("%d", str(root)).replace("0.0.0.0", "localhost")
    program, name, *options = shlex.split(command)
    assert (program, name) == (SPECMETER, "serve")

    (root / "etc/prometheus/specmeter-read-token").write_text(variables["SPECMETER_READ_TOKEN"])
    with serve(root, *options, env=variables) as server:
        places["specmeter.example:4318"] = server.http_url.removeprefix("https://")
        yield SimpleNamespace(root=root, server=server, here=here, run=run)


def test_data_sent_as_the_collector_would_survives_every_step(site):
    variables = site.server.env
    config = site.here(COLLECTOR).replace("${env:SPECMETER_TOKEN}", variables["SPECMETER_TOKEN"])
    (exporter,) = yaml.safe_load(config)["exporters"].values()
    reply = request(
        f"{exporter['endpoint']}/v1/traces",
        gzip.compress(numbered.body(0)),
        exporter["headers"] | numbered.PROTOBUF | {"Content-Encoding": "gzip"},
        trust=ssl.create_default_context(cafile=exporter["tls"]["ca_file"]),
    )
    assert reply.status == 200

    printed = "".join(site.run(step, variables) for step in STEPS)

    assert '"status":"ok"' in printed
    assert site.server.http_url in Path(variables["HOME"], ".claude/settings.json").read_text()
    numbered.assert_loaded_once(Home(site.root / "var/lib/specmeter-restored"), [0])

    site.run(MERGE + (MERGE_ON_SPARK if shutil.which("java") else ""), variables)
    numbered.assert_loaded_once(Home(site.root / "var/lib/specmeter-all"), [0])


def test_the_scrape_gives_the_metrics_that_the_guide_names(site):
    (job,) = yaml.safe_load(site.here(SCRAPE))["scrape_configs"]
    token = Path(job["authorization"]["credentials_file"]).read_text()
    reply = request(
        f"{job['scheme']}://{job['static_configs'][0]['targets'][0]}/metrics",
        headers={"Authorization": f"Bearer {token}"},
        trust=ssl.create_default_context(cafile=job["tls_config"]["ca_file"]),
    )

    served = set(re.findall(r"# TYPE specmeter_(\w+)", reply.body.decode()))
    table = PAGE.read_text().partition("| `specmeter_…`")[2].partition("\n\n")[0]
    first_column = "".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_column)) == served
    assert set(re.findall(r"specmeter_(\w+)", ALERTS)) < served


@needs("promtool")
def test_prometheus_accepts_the_scrape_and_the_alerts(site, tmp_path):
    for kind, text in (("config", SCRAPE), ("rules", ALERTS)):
        (tmp_path / kind).write_text(site.here(text))
        subprocess.run(["promtool", "check", kind, tmp_path / kind], check=True)


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(site, tmp_path):
    (unit := tmp_path / "specmeter.service").write_text(site.here(UNIT))

    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)

    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr
