"""Which budgets apply to some work, and whether it may go on. Hooks and collectors share this."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from specmeter.instrumentation import spec_ids
from specmeter.instrumentation.budgets import rules
from specmeter.instrumentation.budgets.declared import Declared
from specmeter.instrumentation.budgets.rules import Account, Budget, Standing
from specmeter.instrumentation.budgets.stores import Ledger, Notes


class Work(NamedTuple):
    """What a sender knows of the call that comes next. Empty text is unknown."""

    conversation: str = ""
    agents: Sequence[str] = ()
    spec: str = ""
    branch: str = ""
    repository_spec: str = ""
    worktree: str = ""
    prompt_spec: str = ""
    user: str = ""
    repository: str = ""
    service: str = ""


def spec_of(work: Work, home: Declared, stated: str | None = None) -> str:
    """The SPEC that the warehouse will give the next call, by the same order of sources."""
    patterns = home.settings.get("specs", {}).get("patterns", ())
    return (
        stated
        or work.spec
        or spec_ids.find(work.branch, patterns)
        or work.repository_spec
        or spec_ids.find(work.worktree, patterns)
        or spec_ids.find(work.prompt_spec, patterns)
        or ""
    )


def assess(
    path: Path, home: Declared, added: Iterable[Budget], work: Work, age_seconds: float
) -> tuple[str, list[Standing]]:
    """The SPEC of `work`, and its standings under the home's budgets and those `added`."""
    started_at = time.time() - age_seconds
    today = rules.today(home.option("time_zone", "UTC"))
    standings = []
    with Ledger(path) as ledger:
        stated, team, _ = ledger.latest_call(work.conversation)
        spec = spec_of(work, home, stated)
        known = {"spec": spec, "user": work.user, "repository": work.repository}
        team = team or _team(home, known | {"service": work.service}, rules.today("UTC"))
        owners = known | {"team": team, "": ""}
        for budget in (*home.budgets, *added):
            for agent in work.agents if budget.agent else [""]:
                account = Account(budget.kind, owners[budget.kind], agent, budget.period(today))
                if budget.covers(account, today):
                    spend = ledger.spend(account)
                    standing = spend.against(account, budget.unit, budget.limit)
                    standings.append(_judge(path, standing, spend.changed_at, started_at))
    return spec, standings


def _judge(path: Path, standing: Standing, changed_at: float, started_at: float) -> Standing:
    if not standing.level:
        return standing
    with Notes(path) as notes:
        crossed_at = notes.cross(standing, changed_at)
    was_running = standing.level == rules.STOP and started_at < crossed_at[rules.STOP]
    return standing._replace(stops=was_running or standing.level == rules.SPENT)


def _team(home: Declared, known: dict[str, str], today: str) -> str:
    """The team of work that has made no call yet. A rule by provider has to wait for one."""
    rule: dict[str, Any]
    for rule in home.settings.get("team", ()):
        is_in_force = str(rule.get("from", "")) <= today <= str(rule.get("until", today))
        conditions = rule.keys() & {*known, "provider"}
        if is_in_force and all(rules.matches(rule[k], known.get(k, "")) for k in conditions):
            return str(rule["name"])
    return ""
