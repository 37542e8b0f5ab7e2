"""A Claude Code conversation under its budgets, for the hook and the status line."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
lazy import fcntl
lazy import subprocess
lazy import zlib

from specmeter.instrumentation import names
from specmeter.instrumentation.budgets import asking
from specmeter.instrumentation.budgets.assessment import Work
from specmeter.instrumentation.budgets.rules import SPENT, Standing
from specmeter.instrumentation.budgets.stores import Notes
from specmeter.instrumentation.budgets.watch import Watch
lazy from specmeter.instrumentation.budgets import webhook

# Claude Code hides `OTEL_*` from its hooks, so `specmeter run` repeats the attributes in these.
VARIABLES = {
    names.SPEC_ID: "SPECMETER_SPEC",
    names.SPEC_PHASE: "SPECMETER_PHASE",
    names.AGENT_NAME: "SPECMETER_AGENT",
}
# On the others, a stop has no effect, and on `Stop` some output costs another model call.
_CAN_STOP = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure")
_QUIET_SECONDS = 30
_TRUSTED_SECONDS = 2
_IMPORT_SECONDS = 300


class Conversation:
    """`said` holds the attributes of the records that the hook has for this event."""

    def __init__(
        self,
        home: Path,
        event: Mapping[str, Any],
        said: Mapping[str, str],
        endpoint: str,
        headers: Callable[[], Mapping[str, str]],
    ) -> None:
        self._event, self._endpoint, self._headers = event, endpoint, headers
        conversation = event["session_id"]
        with Notes(home) as notes:
            notes.is_new("started", conversation)
            started_at = notes.get("started", conversation)[1]
            known = _remember(notes, conversation, said)
        given = {key: os.environ.get(name, "") for key, name in VARIABLES.items()}
        work = Work(
            conversation,
            _agents(event, given[names.AGENT_NAME] or "main"),
            spec=given[names.SPEC_ID],
            branch=known.get(names.BRANCH, ""),
            repository_spec=known.get(names.REPOSITORY_SPEC_ID, ""),
            worktree=known.get(names.WORKTREE, ""),
            prompt_spec=known.get(names.PROMPT_SPEC_ID, ""),
            user=said.get(names.USER, ""),
            repository=known.get(names.REPOSITORY, ""),
            service="claude-code",
        )
        phase = known.get(names.SPEC_PHASE) or given[names.SPEC_PHASE]
        self.watch = Watch(home, event.get("cwd") or "", work, started_at, phase)
        self._topic = endpoint, work._replace(conversation=""), self.watch.own_budgets
        with Notes(home) as notes:
            rows, self._asked_at = notes.get("answer", conversation, self._topic)
            self._answer = asking.standings(rows or [])
            # The budget may have been raised since, and a collector that is gone stops nobody.
            self._must_ask = time.time() - self._asked_at > _TRUSTED_SECONDS and (
                any(each.stops for each in self._answer) or notes.get("spent", self._topic)[0]
            )

    def respond(self) -> dict[str, Any]:
        """The hook's output. It can deny a tool, and never allows one."""
        kind = self._event["hook_event_name"]
        if kind not in _CAN_STOP:
            return {}
        if self._must_ask:
            self._ask()
        self.watch.hear(self._answer)
        if stop := self.watch.stop(None):
            output: dict[str, Any] = {"continue": False, "stopReason": str(stop)}
            if kind != "UserPromptSubmit" and _is_headless():
                with Notes(self.watch.path) as notes:
                    notes.put(str(stop), "unseen", self.watch.work.conversation)
            if kind == "PreToolUse":  # Without the denial, the tool would still run.
                output["hookSpecificOutput"] = {
                    "hookEventName": kind,
                    "permissionDecision": "deny",
                    "permissionDecisionReason": f"specmeter: {stop.reason}",
                }
            return output
        warnings = self.watch.warnings()
        return {"systemMessage": "\n".join(warnings)} if warnings else {}

    def unseen_stop(self) -> str | None:
        """As `claude -p` ends: a stop at a tool, of which it has printed nothing."""
        if self._event["hook_event_name"] != "SessionEnd":
            return None
        with Notes(self.watch.path) as notes:
            stop: str | None = notes.get("unseen", self.watch.work.conversation)[0]
            if stop:
                notes.put(None, "unseen", self.watch.work.conversation)
        return stop

    def standing(self) -> Standing | None:
        """The budget that is nearest its end."""
        self.watch.hear(self._answer)
        return self.watch.worst()

    @property
    def has_budget(self) -> bool:
        return bool(self.watch.standings or self._answer)

    @property
    def is_stale(self) -> bool:
        return time.time() - self._asked_at > _QUIET_SECONDS

    def refresh(self, *, may_import: bool) -> None:
        """Learn what has been spent, for the next event. This takes time: nobody may wait."""
        watch = self.watch
        heard = self._ask()
        # The budgets that a collector does not judge are held against this machine's spend.
        if may_import and (heard is None or (watch.standings and not heard.is_whole)):
            _import(watch.path, self._event.get("transcript_path") or "")
        if url := watch.home.option("webhook"):
            webhook.deliver(watch.path, url)

    def _ask(self) -> asking.Answer | None:
        heard = asking.ask(self._endpoint, self._headers(), self.watch.question())
        answer = self._answer = heard.standings if heard else []
        with Notes(self.watch.path) as notes:
            notes.put(answer, "answer", self.watch.work.conversation, self._topic)
            # So that a new conversation asks before its first call, not during it.
            notes.put(any(each.level == SPENT for each in answer), "spent", self._topic)
        return heard


def _is_headless() -> bool:
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")


def _remember(notes: Notes, conversation: str, said: Mapping[str, str]) -> dict[str, str]:
    """The conversation's place and command. An isolated subagent's event tells of neither."""
    known: dict[str, str] = {}
    place = names.REPOSITORY, names.BRANCH, names.WORKTREE, names.REPOSITORY_SPEC_ID
    for keys in (place, (names.PROMPT_SPEC_ID, names.SPEC_PHASE)):
        before = notes.get(keys[0], conversation)[0] or {}
        now = {key: said[key] for key in keys if key in said} if keys[0] in said else before
        if now != before:
            notes.put(now, keys[0], conversation)
        known |= now
    return known


def _agents(event: Mapping[str, Any], main: str) -> tuple[str, ...]:
    """The agent at work and, since starting one costs a call, the subagent that it hands to."""
    own = (event.get("agent_id") and event.get("agent_type")) or main
    if event.get("tool_name") != "Agent":
        return (own,)
    return own, str((event.get("tool_input") or {}).get("subagent_type") or "general-purpose")


def _import(home: Path, transcript: str) -> None:
    """Load the conversation's transcripts. Of many requests, one runs and one waits for it."""
    if not Path(transcript).is_absolute() or not Path(transcript).is_file():
        return
    own = [Path(transcript), *filter(Path.is_dir, [Path(transcript).with_suffix("")])]
    locks = home / "budgets"
    queue = locks / f"waiting-{zlib.crc32(os.fsencode(transcript)) % 256}.lock"
    with queue.open("w") as waiting, (locks / "importing.lock").open("w") as running:
        try:
            fcntl.flock(waiting, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        fcntl.flock(running, fcntl.LOCK_EX)
        waiting.close()
        # -P keeps a repository's modules out.
        command = [sys.executable, "-P", "-m", "specmeter.cli", "import", *map(str, own)]
        subprocess.run(command, timeout=_IMPORT_SECONDS)
