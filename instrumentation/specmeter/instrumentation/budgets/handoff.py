"""Saving progress and writing the resume message, from what is known without reading a prompt."""

import contextlib
import re
from pathlib import Path

from specmeter.instrumentation import checkout
from specmeter.instrumentation.budgets import progress, resume, rules
from specmeter.instrumentation.budgets.rules import Standing
from specmeter.instrumentation.budgets.watch import Stop, Watch

_PHASE_OF_AGENT = {"manager-spec": "plan", "plan-auditor": "plan", "manager-docs": "sync"}
_NEXT_PHASE = {"plan": "run", "run": "sync"}
_SPEC_FILES = ("spec.md", "plan.md", "acceptance.md")


def warn(watch: Watch, standing: Standing) -> str:
    """Save progress, and give the warning."""
    handoff = Handoff(watch)
    kind = "warned" if standing.level == rules.WARN else "last_tenth"
    reason = handoff.reason(kind, standing)
    if standing.level > rules.WARN:
        return f"specmeter: {reason}"  # The conversation that was stopped has saved it.
    saved = handoff.save(reason, f"{standing.level}% threshold", None, standing).progress
    return f"specmeter: {reason}" + (f" Progress: {saved}" if saved else "")


def stop_for_budget(watch: Watch, standing: Standing, next_step: str | None) -> Stop:
    handoff = Handoff(watch)
    reason = handoff.reason("stopped" if standing.level == rules.STOP else "spent", standing)
    return handoff.save(reason, f"{standing.level}% threshold", next_step, standing)


class Handoff:
    """Where a conversation's work stands, in its user's language."""

    def __init__(self, watch: Watch) -> None:
        self._watch, work = watch, watch.work
        tree = checkout.find(watch.cwd)
        self._tops = [tree.top, tree.main] if tree else [Path(watch.cwd)]
        chosen = watch.home.option("language")
        self._language = chosen if chosen in resume.WORDS else _moai_language(self._tops[0])
        self._words = resume.WORDS[self._language]
        self._agent = work.agents[-1] if work.agents else "main"
        self._subject = watch.spec or work.repository or self._agent
        named = re.search(r"^(plan|sync)/|-(sync)$", work.branch)
        self._phase = watch.phase or _PHASE_OF_AGENT.get(self._agent) or "run"
        if named and not watch.phase:
            self._phase = named[1] or named[2]
        self._folder = None
        with contextlib.suppress(OSError, RuntimeError):  # The second is a loop of links.
            self._folder = progress.spec_folder(self._tops, watch.spec)

    def reason(self, kind: str, standing: Standing) -> str:
        facts = {"account": standing.account, "amounts": standing.amounts}
        text = self._words[kind].format(standing=standing, percent=standing.percent, **facts)
        return resume.one_line(text)

    def save(
        self, reason: str, cause: str, next_step: str | None, standing: Standing | None = None
    ) -> Stop:
        """Save once for each cause. A file that cannot be written does not undo the stop."""
        watch = self._watch
        matter = standing.key if standing else "", cause
        is_new = watch.is_new(*matter)
        for is_in_spec in (True, False) if self._folder else (False,):
            with contextlib.suppress(OSError):
                path = self._path(is_in_spec)
                draft = self._resume(path, next_step, standing)
                message = draft.message(self._language)
                if is_new:
                    where = f" on {watch.work.branch}" if watch.work.branch else ""
                    facts = {
                        "Approach": f"{self._phase} phase, agent {self._agent}{where}",
                        "State": reason,
                        "Next step": next_step or draft.action,
                    }
                    progress.append(path, cause, facts, message)
                return Stop(reason, path, message)
        return Stop(reason, None, self._resume(None, next_step, standing).message(self._language))

    def _path(self, is_in_spec: bool) -> Path:
        if self._folder and is_in_spec:
            return self._folder / progress.FILE
        return progress.in_home(self._watch.path, self._subject)

    def _resume(
        self, saved: Path | None, next_step: str | None, standing: Standing | None
    ) -> resume.Resume:
        watch, words = self._watch, self._words
        beside = [self._folder / name for name in _SPEC_FILES] if self._folder else []
        files = [self._shown(path) for path in (saved, *filter(Path.is_file, beside)) if path]
        preconditions = [
            standing and words["budget"].format(account=standing.account),
            watch.work.branch and words["branch"].format(branch=watch.work.branch),
            saved and words["progress"].format(progress=self._shown(saved)),
            watch.work.repository and words["tree"],
        ]
        action, follow_up = words["continue"], "specmeter budget"
        if self._folder:
            action = f"/moai {self._phase} {watch.spec}"
            after = _NEXT_PHASE.get(self._phase)
            follow_up = f"/moai {after} {watch.spec}" if after else "specmeter audit --write"
        return resume.Resume(
            self._subject,
            self._phase,
            files,
            watch.work.conversation,
            [item for item in preconditions if item],
            next_step or action,
            follow_up,
        )

    def _shown(self, path: Path) -> str:
        top = self._tops[0]
        return str(path.relative_to(top) if path.is_relative_to(top) else path)


def _moai_language(top: Path) -> str:
    path = top / ".moai/config/sections/language.yaml"
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                head = file.read(1 << 16)
            if re.search(r"""^[ \t]*conversation_language:[ \t]*["']?ja\b""", head, re.M | re.I):
                return "ja"
    return "en"
