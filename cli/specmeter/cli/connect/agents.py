"""What each coding agent's settings must say for its usage to reach a collector."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from specmeter.cli.connect import environment
from specmeter.cli.connect.documents import Document, Syntax
from specmeter.instrumentation import hook, posting

_OWN_HOOK = re.compile(r"\bspecmeter(\.cli)?'? hook\b")
_OWN_STATUS_LINE = re.compile(r"\bspecmeter(\.cli)?'? statusline\b")
_HOOK_TIMEOUT_SECONDS = 5
_REPLACED = "Telemetry went elsewhere before and now goes to specmeter only. --undo sends it back."


class Collector(NamedTuple):
    """Where usage goes, the private file with the headers that it asks for, and the home."""

    endpoint: str
    headers: Path | None
    home: Path

    @property
    def is_private(self) -> bool:
        """On this machine and open: one that wants a token may be a tunnel to a team's."""
        return posting.is_loopback(self.endpoint) and not self.headers


class Plan(NamedTuple):
    """Values by key (None removes one), a hook by event, and what the user should know."""

    values: dict[tuple[str, ...], Any]
    hooks: dict[str, dict[str, Any]]
    notes: list[str]


class Agent(NamedTuple):
    """A coding agent. `variable` moves the folder that `file` is relative to."""

    title: str
    variable: str
    folder: str
    file: str
    syntax: Syntax
    plan: Callable[[Collector, Document], Plan]

    @property
    def settings(self) -> Path:
        return Path(os.environ.get(self.variable) or self.folder, self.file).expanduser().absolute()


def is_own_hook(handler: object) -> bool:
    """Whether an entry in an agent's hooks runs `specmeter hook`."""
    return isinstance(handler, dict) and bool(_OWN_HOOK.search(str(handler.get("command"))))


def _claude_code(collector: Collector, settings: Document) -> Plan:
    variables: dict[str, str | None] = {
        **environment.CLAUDE_CODE,
        environment.ENDPOINT: collector.endpoint,
        environment.PROTOCOL: "http/protobuf",
    }
    # Budgets see a call once it is exported, which takes 5 seconds by default.
    if not settings.get(("env", environment.LOGS_INTERVAL)):
        variables[environment.LOGS_INTERVAL] = "1000"
    for name in environment.EXPORTERS:
        if (own := str(settings.get(("env", name)) or "none")) != "none":
            variables[name] = own if "otlp" in own else f"{own},otlp"
    if not collector.is_private:
        # Said outright, because settings beat the shell, where these may be on.
        variables |= environment.NO_CONTENT

    earlier = {
        settings.get(("env", name)) or os.environ.get(name) for name in environment.ENDPOINTS
    }
    is_moving = bool(earlier - {None, "", collector.endpoint})
    # One backend's credentials must not go to another. An empty value hides the shell's.
    for name in (*environment.PER_SIGNAL, *([environment.HEADERS] if is_moving else [])):
        variables[name] = "" if name in os.environ else None
    values: dict[tuple[str, ...], Any] = {("env", name): v for name, v in variables.items()}
    if collector.headers or is_moving:
        helper = collector.headers and shlex.join(["cat", str(collector.headers)])
        values["otelHeadersHelper",] = helper
    notes = [_REPLACED] if is_moving else []
    for name, path in environment.trust(collector.endpoint).items():
        # It takes one file, and the user's own may be what reaches the model's API.
        values["env", name] = path = str(settings.get(("env", name)) or path)
        notes.append(f"Claude Code trusts {path}: it has to hold the collector's authority.")
    line = settings.get(("statusLine",))
    if line is None or _OWN_STATUS_LINE.search(str(settings.get(("statusLine", "command")))):
        values["statusLine",] = {"type": "command", "command": _command(["statusline"], collector)}
    else:
        notes.append("Your status line stays. `specmeter statusline` prints specmeter's.")
    return Plan(values, _hooks("claude-code", collector, _HOOK_TIMEOUT_SECONDS), notes)


def _codex(collector: Collector, settings: Document) -> Plan:
    if not collector.is_private:
        return Plan(
            {}, {}, [_use_transcripts("Codex exports tool arguments and output", collector)]
        )
    # Log events carry every count. Spans repeat them among 400 KB of internals a run.
    logs = f"{collector.endpoint}/v1/logs"
    values: dict[tuple[str, ...], Any] = {
        ("otel", "exporter"): {"otlp-http": {"endpoint": logs, "protocol": "binary"}},
        ("otel", "log_user_prompt"): False,
    }
    notes = [
        "Codex does not export its branch. For that, run `specmeter serve --watch` or "
        "`specmeter import`, or start Codex with `specmeter run --spec ID -- codex`."
    ]
    if settings.get(("otel", "exporter")) not in (None, "none", values["otel", "exporter"]):
        notes.append(_REPLACED)
    return Plan(values, {}, notes)


def _gemini(collector: Collector, settings: Document) -> Plan:
    hooks = _hooks("gemini-cli", collector, _HOOK_TIMEOUT_SECONDS * 1000)
    exports = "Gemini CLI exports system prompts and its command line"
    if not collector.is_private:
        return Plan({}, hooks, [_use_transcripts(exports, collector)])
    for name in ("GEMINI_TELEMETRY_OTLP_ENDPOINT", environment.ENDPOINT):
        if not posting.is_loopback(os.environ.get(name, collector.endpoint)):
            reason = f"${name} would send it to another machine, and {exports}"
            return Plan({}, hooks, [_use_transcripts(reason, collector)])

    telemetry = {
        "enabled": True,
        "target": "local",
        "otlpEndpoint": collector.endpoint,
        "otlpProtocol": "http",
        "logPrompts": False,
        "outfile": None,
    }
    notes = []
    if settings.get(("telemetry", "otlpEndpoint")) != collector.endpoint:
        telemetry["otlpHeaders"] = None
        notes += [_REPLACED] if settings.get(("telemetry", "enabled")) else []
    return Plan({("telemetry", key): value for key, value in telemetry.items()}, hooks, notes)


def _use_transcripts(reason: str, collector: Collector) -> str:
    return (
        f"Telemetry was not turned on: {reason} whatever is set. Send the usage alone, from its "
        f"transcripts, with `specmeter import --to {collector.endpoint}`."
    )


def _hooks(agent: str, collector: Collector, timeout: int) -> dict[str, dict[str, Any]]:
    command = _command(["hook", "--agent", agent], collector)
    handler = {"type": "command", "command": command, "timeout": timeout}
    return dict.fromkeys(hook.EVENTS[agent], handler)


def _command(arguments: list[str], collector: Collector) -> str:
    # By full path, as the agent's PATH may lack it. -P keeps a repository's modules out.
    script = Path(sys.executable).with_name("specmeter")
    program = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "specmeter.cli"]
    command = [*program, *arguments, "--endpoint", collector.endpoint]
    command += ["--headers", str(collector.headers)] if collector.headers else []
    return shlex.join([*command, "--home", str(collector.home)])


AGENTS = {
    "claude-code": Agent(
        "Claude Code", "CLAUDE_CONFIG_DIR", "~/.claude", "settings.json", "json", _claude_code
    ),
    "codex": Agent("Codex", "CODEX_HOME", "~/.codex", "config.toml", "toml", _codex),
    "gemini": Agent(
        "Gemini CLI", "GEMINI_CLI_HOME", "~", ".gemini/settings.json", "jsonc", _gemini
    ),
}
