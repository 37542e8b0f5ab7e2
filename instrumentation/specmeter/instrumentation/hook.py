"""What a coding agent runs on its events: it applies budgets, and says what telemetry leaves out.

That is the branch, the subagents' names and `/moai` commands. The agent waits for its hook, so
this imports little, never fails, and leaves slow work to a process of its own.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from specmeter.instrumentation import account, checkout, names, posting, spec_ids
from specmeter.instrumentation.budgets import declared
from specmeter.instrumentation.budgets.claude_code import Conversation
lazy from specmeter.instrumentation.diet.hook import respond

DEFAULT_AGENT = "claude-code"
# The events that the hook is installed for, in each agent's words.
EVENTS = {
    "claude-code": (
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "SubagentStart",
        "SubagentStop",
        "Stop",
        "SessionEnd",
    ),
    "codex": ("SessionStart", "UserPromptSubmit"),
    "gemini-cli": ("SessionStart", "BeforeAgent", "AfterTool"),
}
_PATIENCE_SECONDS = 3

Record = tuple[str, dict[str, str]]


def main(arguments: Sequence[str]) -> None:
    """Handle the event on standard input. `arguments` are pairs such as `--endpoint URL`."""
    attempt("nothing sent", lambda: _handle(json.load(sys.stdin.buffer), options(arguments)))


def attempt(consequence: str, job: Callable[[], Any]) -> Any:
    """The result of `job`, or None if it fails."""
    try:
        return job()
    except Exception as error:
        # Only the kind of error: its text could quote the event.
        print(f"specmeter hook: {consequence} ({type(error).__name__})", file=sys.stderr)
        return None


def options(arguments: Sequence[str]) -> dict[str, str]:
    """The options by name. `--home` becomes this process's `$SPECMETER_HOME`."""
    defaults = {"--agent": DEFAULT_AGENT, "--endpoint": posting.DEFAULT_ENDPOINT}
    defaults |= {"--headers": "", "--home": ""}
    words = [
        word
        for argument in arguments
        for word in (argument.split("=", 1) if argument.startswith("--") else [argument])
    ]
    given = dict(zip(words[::2], words[1::2], strict=True))
    if given.keys() - defaults.keys():
        raise ValueError("unknown option")
    if given.get("--home"):
        os.environ[account.HOME_VARIABLE] = given["--home"]
    return defaults | given


def records(event: Mapping[str, Any]) -> list[Record]:
    """The event names and attributes to send for an agent's event. They hold no content."""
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


def conversation(
    event: Mapping[str, Any], found: Sequence[Record], given: Mapping[str, str]
) -> Conversation:
    """The conversation that a Claude Code event belongs to."""
    said = {key: value for _, attributes in found for key, value in attributes.items()}
    said[names.USER] = account.login_name()
    collector = given["--endpoint"], lambda: _headers(given["--headers"])
    return Conversation(account.default_home(), event, said, *collector)


def _handle(event: Mapping[str, Any], given: Mapping[str, str]) -> None:
    agent = given["--agent"]
    if event["hook_event_name"] not in EVENTS[agent]:
        return
    session, found = event["session_id"], records(event)
    news = list(found) if _may_be_news(event) else []
    later: list[Callable[[], object]] = []
    current = None
    if agent == "claude-code":
        current = attempt("no budget applied", lambda: conversation(event, found, given))
        output = (current and attempt("no budget applied", current.respond)) or {}
        if "continue" not in output and event.get("tool_name") == "Bash":
            output |= attempt("no diet applied", lambda: _diet(event, current, news.append)) or {}
        if output:
            print(json.dumps(output), flush=True)
        if current and (current.has_budget or current.is_stale):
            later.append(lambda: current.refresh(may_import=current.has_budget))
    if news:
        body = request_body(agent, session, news)
        _post_detached(given["--endpoint"], body, _headers(given["--headers"]), *later)
    else:
        posting.detach(*later)
    if current and (stop := current.unseen_stop()):
        # Claude Code prints what a hook that fails at this point says. There is nothing to block.
        sys.exit(stop)


def _post_detached(
    endpoint: str, body: bytes, headers: Mapping[str, str], *then: Callable[[], object]
) -> None:
    url = f"{endpoint.rstrip('/')}/v1/logs"
    posting.detach(lambda: posting.post(url, body, headers, _PATIENCE_SECONDS), *then)


def _diet(
    event: Mapping[str, Any], current: Conversation | None, report: Callable[[Record], object]
) -> dict[str, Any] | None:
    home = current.watch.home if current else declared.of_home(account.default_home())
    settings = home.settings.get("diet", {})
    if settings.get("hook") is not True:
        return None
    return respond(event, settings, report)


def _may_be_news(event: Mapping[str, Any]) -> bool:
    """Of tool calls, only those that can change the branch: one turn can run for hours after."""
    if event["hook_event_name"] in ("PreToolUse", "Stop", "SessionEnd"):
        return False
    if "tool_name" not in event or event["tool_name"].endswith("Worktree"):
        return True
    command = str((event.get("tool_input") or {}).get("command"))
    return bool(re.search(r"\b(?:branch|checkout|switch|worktree)\b", command))


def request_body(agent: str, conversation: str, found: Sequence[Record]) -> bytes:
    """The records as an OTLP request in JSON."""
    now = str(time.time_ns())
    log_records = [
        {
            "timeUnixNano": now,
            "eventName": name,
            "attributes": _attributes({names.CONVERSATION_ID: conversation, **attributes}),
        }
        for name, attributes in found
    ]
    resource = {
        "attributes": _attributes({"service.name": agent, names.USER: account.login_name()})
    }
    scope_logs = {"scope": {"name": f"{names.HOOK_SCOPE}.{agent}"}, "logRecords": log_records}
    request = {"resourceLogs": [{"resource": resource, "scopeLogs": [scope_logs]}]}
    return json.dumps(request).encode()


def _attributes(values: Mapping[str, str]) -> list[dict[str, Any]]:
    # A folder's name need not be UTF-8, and a collector refuses a whole request for one such.
    return [
        {"key": key, "value": {"stringValue": value.encode(errors="replace").decode()}}
        for key, value in values.items()
        if value
    ]


def _headers(path: str) -> dict[str, str]:
    if path:
        with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
            return dict(json.load(file))
    return posting.token_header()
