"""Spend that is dated now, and Claude Code's events as its hook gets them."""

import datetime as dt
import json
import uuid
from pathlib import Path

from tests.support import telemetry
from tests.support.shell import specmeter

EVENTS = Path(__file__).parents[1] / "corpus/hooks"
SPEC = "SPEC-PAY-001"
# A rate of a dollar for 1,000 input tokens keeps the sums plain.
MODEL = "acme-1"
PRICE = f'[[price]]\nmodel = "{MODEL}"\ninput = 1000\noutput = 1000\n'


def call(tokens, *, spec=SPEC, agent="main", model=MODEL, when=None, **resource):
    """A model call. Keywords such as `user_name` become resource attributes."""
    label = uuid.uuid4().hex
    named = {"spec.id": spec, "gen_ai.agent.name": agent}
    return telemetry.span(
        label,
        telemetry.usage(tokens, 0, id=label, model=model) | named,
        trace=label,
        at=((when or dt.datetime.now(dt.UTC)) - telemetry.NOON).total_seconds(),
        resource={key.replace("_", "."): value for key, value in resource.items()},
    )


def spec_folder(repository, spec=SPEC, progress="# Progress\n"):
    """Make the SPEC's folder, and give its progress.md."""
    folder = repository / ".moai/specs" / spec
    folder.mkdir(parents=True)
    (folder / "spec.md").write_text("# Payments\n")
    (folder / "progress.md").write_bytes(progress.encode())
    return folder / "progress.md"


def event(name, cwd, **fields):
    return json.loads((EVENTS / f"{name}.json").read_text()) | {"cwd": str(cwd), **fields}


def hook_output(variables, endpoint, payload):
    finished = specmeter(variables, "hook", "--endpoint", endpoint, stdin=json.dumps(payload))
    assert (finished.returncode, finished.stderr) == (0, "")
    return json.loads(finished.stdout or "{}")
