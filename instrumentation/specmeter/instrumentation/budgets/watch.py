"""One conversation under its budgets: what to tell the user, what to save, and when to stop."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from specmeter.instrumentation.budgets import asking, assessment, declared, rules
from specmeter.instrumentation.budgets.assessment import Work
from specmeter.instrumentation.budgets.rules import Standing
from specmeter.instrumentation.budgets.stores import Notes
lazy from specmeter.instrumentation.budgets import handoff


class Stop(NamedTuple):
    """Why work ends, where its progress was saved, and the message that takes it up again."""

    reason: str
    progress: Path | None
    resume_message: str

    def __str__(self) -> str:
        saved = f"\nProgress: {self.progress}" if self.progress else ""
        return f"specmeter: {self.reason}{saved}\n\n{self.resume_message}"


class Watch:
    """The budgets that apply to `work` at this moment, on the ledger of the home at `path`."""

    def __init__(self, path: Path, cwd: str, work: Work, started_at: float, phase: str) -> None:
        self.path, self.cwd, self.work, self.phase = path, cwd, work, phase
        self._started_at = started_at
        self.home, self._repository = declared.of_home(path), declared.of_repository(cwd)
        self.spec, self.standings = assessment.assess(
            path, self.home, self._repository.budgets, work, time.time() - started_at
        )

    @property
    def own_budgets(self) -> list[rules.Budget]:
        """For a team's collector, where this home's budgets are about its user's own spend."""
        own = [budget.within("user", "*") for budget in self.home.budgets if budget.kind != "team"]
        return [*own, *self._repository.budgets]

    def question(self) -> asking.Question:
        age = time.time() - self._started_at
        return asking.Question(asking.home_id(self.path), self.work, age, self.own_budgets)

    def hear(self, answer: Iterable[Standing]) -> None:
        """Add a collector's standings. Of two views of one budget, the fuller counts."""
        both = sorted([*self.standings, *answer], key=lambda each: (each.used, each.stops))
        self.standings = list({standing.key: standing for standing in both}.values())

    def worst(self) -> Standing | None:
        return max(self.standings, key=lambda each: (each.stops, each.percent), default=None)

    def stop(self, next_step: str | None) -> Stop | None:
        """Save progress and say why, if the conversation has to end here."""
        standing = self.worst()
        if standing is None or not standing.stops:
            return None
        return handoff.stop_for_budget(self, standing, next_step)

    def warnings(self) -> list[str]:
        """What this conversation has not been told yet. Nearing a limit saves progress."""
        said = []
        for problem in filter(None, (self.home.problem, self._repository.problem)):
            if self.is_new(problem):
                said.append(f"specmeter: the budgets in this file do not apply. {problem}.")
        for standing in self.standings:
            if standing.level and self.is_new(standing.key):
                said.append(handoff.warn(self, standing))
            if standing.is_incomplete and self.is_new(standing.account, "unpriced"):
                count, counted = f"{standing.unpriced_tokens:,}", rules.dollars(standing.used)
                if standing.is_veiled:
                    count, counted = "some", "its budget shows"
                said.append(
                    f"specmeter: {count} tokens of {standing.account} have no price, "
                    f"so it has spent more than {counted}. See `specmeter prices`."
                )
        return said

    def is_new(self, *matter: object) -> bool:
        """True the first time that `matter` comes up in this conversation."""
        with Notes(self.path) as notes:
            return notes.is_new("told", self.work.conversation, *matter)
