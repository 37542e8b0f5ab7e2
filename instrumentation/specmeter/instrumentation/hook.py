"""What a coding agent runs on its events, to say what its own telemetry leaves out.

That is the branch, the subagents' names and `/moai` commands. The agent waits for its hook and
may show the model what it prints. So this imports little, prints nothing on standard output,
never fails, and leaves the network to a process of its own.
"""

import json
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from specmeter.instrumentation import names

DEFAULT_AGENT = "claude-code"
DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
TOKEN_VARIABLE = "SPECMETER_TOKEN"
# The events on which there may be something to say, in each agent's words.
EVENTS = {
    "claude-code": (
        "SessionStart",
        "UserPromptSubmit",
        "PostToolUse",
        "SubagentStart",
        "SubagentStop",
    ),
    "codex": ("SessionStart", "UserPromptSubmit"),
    "gemini-cli": ("SessionStart", "BeforeAgent", "AfterTool"),
}
_DEADLINE_SECONDS = 3

Record = tuple[str, dict[str, str]]


def main(arguments: Sequence[str]) -> None:
    """Handle the event on standard input. `arguments` are pairs such as `--endpoint URL`."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        options = _options(arguments)
        agent = options["--agent"]
        if event["hook_event_name"] in EVENTS[agent] and _may_be_news(event):
            body = json.dumps(_request(agent, event["session_id"], records(event))).encode()
            _post_detached(options["--endpoint"], body, _headers(options["--headers"]))
    except Exception as error:
        # Only the kind of error: its text could quote the event.
        print(f"specmeter hook: nothing sent ({type(error).__name__})", file=sys.stderr)


def records(event: Mapping[str, Any]) -> list[Record]:
    """The event names and attributes to send for an agent's event. They hold no content."""
    from specmeter.instrumentation import checkout, spec_ids

    cwd = event.get("cwd") or ""
    context = checkout.describe(cwd, checkout.current_branch(cwd))
    found = [] if checkout.is_throwaway(context) else [(names.CONTEXT_EVENT, context)]
    if command := spec_ids.moai_command(event.get("prompt") or ""):
        phase, spec_id = command
        found.append((names.PROMPT_EVENT, {names.SPEC_PHASE: phase, names.PROMPT_SPEC_ID: spec_id}))
    # Compaction and side questions stop a "subagent" that has no type.
    if (thread := event.get("agent_id")) and (name := event.get("agent_type")):
        found.append((names.THREAD_EVENT, {names.THREAD_ID: thread, names.AGENT_NAME: name}))
    return found


def is_loopback(endpoint: str) -> bool:
    """Whether what is sent to the URL `endpoint` stays on this machine."""
    import ipaddress
    from urllib.parse import urlsplit

    try:
        host = urlsplit(endpoint).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _may_be_news(event: Mapping[str, Any]) -> bool:
    """Of tool calls, only those that can change the branch: one turn can run for hours after."""
    if "tool_name" not in event or event["tool_name"].endswith("Worktree"):
        return True
    command = str((event.get("tool_input") or {}).get("command"))
    return bool(re.search(r"\b(?:branch|checkout|switch|worktree)\b", command))


def _options(arguments: Sequence[str]) -> dict[str, str]:
    defaults = {"--agent": DEFAULT_AGENT, "--endpoint": DEFAULT_ENDPOINT, "--headers": ""}
    words = [
        word
        for argument in arguments
        for word in (argument.split("=", 1) if argument.startswith("--") else [argument])
    ]
    given = dict(zip(words[::2], words[1::2], strict=True))
    if given.keys() - defaults.keys():
        raise ValueError("unknown option")
    return defaults | given


def _request(agent: str, conversation: str, found: Sequence[Record]) -> dict[str, Any]:
    now = str(time.time_ns())
    log_records = [
        {
            "timeUnixNano": now,
            "eventName": name,
            "attributes": _attributes({names.CONVERSATION_ID: conversation, **attributes}),
        }
        for name, attributes in found
    ]
    resource = {"attributes": _attributes({"service.name": agent, names.USER: _user()})}
    scope_logs = {"scope": {"name": f"{names.HOOK_SCOPE}.{agent}"}, "logRecords": log_records}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [scope_logs]}]}


def _attributes(values: Mapping[str, str]) -> list[dict[str, Any]]:
    # A folder's name need not be UTF-8, and a collector refuses a whole request for one such.
    return [
        {"key": key, "value": {"stringValue": value.encode(errors="replace").decode()}}
        for key, value in values.items()
        if value
    ]


def _user() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # Containers often run as an id that has no name.
        return ""


def _headers(path: str) -> dict[str, str]:
    if path:
        with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
            return dict(json.load(file))
    token = os.environ.get(TOKEN_VARIABLE)
    return {"Authorization": f"Bearer {token}"} if token else {}


def _post_detached(endpoint: str, body: bytes, headers: Mapping[str, str]) -> None:
    if os.fork():
        return
    try:
        # The agent reads the hook's output to its end, and may then end the hook's group.
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        _post(endpoint, body, headers)
    finally:
        os._exit(0)


def _post(endpoint: str, body: bytes, headers: Mapping[str, str]) -> None:
    import signal
    import urllib.request

    signal.alarm(_DEADLINE_SECONDS)  # Unlike a socket's timeout, this also ends a name lookup.
    request = urllib.request.Request(f"{endpoint.rstrip('/')}/v1/logs", body)
    for name, value in {"Content-Type": "application/json", **headers}.items():
        request.add_unredirected_header(name, value)
    proxies = urllib.request.ProxyHandler({} if is_loopback(endpoint) else None)
    urllib.request.build_opener(proxies).open(request).close()
