"""The diet as a Claude Code hook: it shortens a test's or build's output after the tool ran.

The command is never rewritten, so the user's permission rules see what the model wrote. The
price is that a command that fails stays as it is: Claude Code lets no hook replace an error.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
lazy import os
lazy from pathlib import Path

lazy from specmeter.instrumentation import names
lazy from specmeter.instrumentation.diet import output, saving
lazy from specmeter.instrumentation.diet.limits import parse

_PREFIX = r"""(?:\w+=\S* | time | timeout\ \S+ | npx | bunx | uvx | bundle\ exec
    | (?:uv|poetry|pdm|pipenv|hatch)\ run | (?:pnpm|yarn)\ exec | \S*python[\d.]*\ -m)"""
_TASK = r"(?:test|build|lint|check|typecheck|compile|verify|e2e)(?:[:-]\S+)?"
_CHECK = rf"""(?:{_PREFIX}\ )* (?:\S*/)? (?:
    pytest | unittest | tox | nox | mypy | pyright | ruff\ check | jest | vitest | mocha | tsc
    | eslint | playwright\ test | rspec | phpunit | ctest | ninja | make | cmake\ --build
    | mvnw? | gradlew? | golangci-lint\ run | go\ vet | cargo\ (?:clippy|nextest) | docker\ build
    | (?:npm|pnpm|yarn|bun|deno|go|cargo|dotnet|swift|bazel|mix|rake|just)(?:\ run)?\ {_TASK}
)(?:\ |$)"""
_SILENT = r"(?:cd|export|source|\.|set|tee)\ | true$"


def respond(
    event: Mapping[str, Any],
    settings: Mapping[str, object],
    report: Callable[[tuple[str, dict[str, str]]], object] | None = None,
) -> dict[str, Any] | None:
    """The hook's output for `event` under the `[diet]` table, or None to leave the result be.

    `report` is given the record to send: an event name and attributes, as `hook.records` makes.
    """
    if (event.get("hook_event_name"), event.get("tool_name")) != ("PostToolUse", "Bash"):
        return None
    limits, response = parse(settings), event["tool_response"]
    if not limits.hook or response.get("isImage"):
        return None
    streams = filter(None, (response.get("stdout"), response.get("stderr")))
    whole = "\n".join(streams).encode(errors="replace")
    if len(whole) <= limits.max_bytes and len(whole.splitlines()) <= limits.max_lines:
        return None
    if not is_check(event["tool_input"]["command"], limits.commands):
        return None

    if saved := response.get("persistedOutputPath"):
        # The event holds only the start of such output. Claude Code has kept all of it.
        path = Path(saved)
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(0, size - limits.max_bytes - 1))
            shown = output.summary([], path, size, output.tail(file.read(), limits))
    else:
        path, descriptor = output.create(event["cwd"], event["session_id"])
        size = len(whole)
        with os.fdopen(descriptor, "wb") as log:
            log.write(whole)
        shown = output.summary([], path, size, output.tail(whole, limits))
        if len(os.fsencode(shown)) >= size:
            path.unlink()
            return None

    if report:
        whose = {names.THREAD_ID: event.get("agent_id"), names.AGENT_NAME: event.get("agent_type")}
        counts = saving.attributes(shown, saving.shown_by_claude_code(size, has_failed=False))
        report((names.TOOL_EVENT, counts | {key: name for key, name in whose.items() if name}))
    # With these keys, Claude Code would label the tail as the output's beginning.
    kept = {key: value for key, value in response.items() if not key.startswith("persistedOutput")}
    replaced = kept | {"stdout": shown, "stderr": ""}
    return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": replaced}}


def is_check(command: str, extra: Sequence[str] = ()) -> bool:
    """Whether all that `command` prints comes from tests, builds or linters.

    Beside `cat` or `git diff`, or through `grep`, the model has asked for particular lines.
    """
    plain = re.sub(r"\d?>&\d|\\\n", " ", command)
    steps = [" ".join(step.split()) for step in re.split(r"[;&|\n()`]", plain) if step.strip()]
    loud = [step for step in steps if not re.match(_SILENT, step, re.VERBOSE)]
    own = tuple(" ".join(words.split()) + " " for words in extra)
    return bool(loud) and all(
        "--help" not in step and (f"{step} ".startswith(own) or re.match(_CHECK, step, re.VERBOSE))
        for step in loud
    )
