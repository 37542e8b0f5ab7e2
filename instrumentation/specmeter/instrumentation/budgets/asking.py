"""Asking a collector about the budgets that apply to some work, and its answer."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from specmeter.instrumentation import posting
from specmeter.instrumentation.budgets import assessment, declared, rules
from specmeter.instrumentation.budgets.assessment import Work
from specmeter.instrumentation.budgets.rules import Account, Budget, Standing
from specmeter.instrumentation.budgets.stores import Notes

PATH = "/v1/budgets"
MAX_QUESTION_BYTES = 1 << 18
_MAX_AGENTS = 2
_PATIENCE_SECONDS = 2


class Question(NamedTuple):
    """The age is the conversation's, so that the two machines' clocks need not agree."""

    home_id: str
    work: Work
    age_seconds: float
    budgets: Sequence[Budget]


def home_id(home: Path) -> str:
    """Tells a collector that the sender reads the very same ledger."""
    with Notes(home) as notes:
        notes.is_new("id", value=os.urandom(16).hex())
        return str(notes.get("id")[0])


def ask(endpoint: str, headers: Mapping[str, str], question: Question) -> list[Standing] | None:
    """The collector's answer, or None if there is no collector that gives one."""
    from http.client import HTTPException

    url, body = endpoint.rstrip("/") + PATH, json.dumps(question).encode()
    try:
        return standings(json.loads(posting.post(url, body, headers, _PATIENCE_SECONDS)))
    except (OSError, HTTPException, ValueError, TypeError):
        return None


def standings(rows: Iterable[Any]) -> list[Standing]:
    """Standings that have been through JSON."""
    return [Standing(Account(*account), *rest) for account, *rest in rows]


def answer(home: Path, question: Question) -> list[Standing]:
    """The standings of the sender's work, and of no other. A bad question is a `ValueError`."""
    if len(question.work.agents) > _MAX_AGENTS or len(question.budgets) > 4 * rules.MAX_BUDGETS:
        raise ValueError("too many agents or budgets")
    for budget in question.budgets:
        # A budget over a team or over everything would tell of other people's spend.
        if budget.kind not in ("spec", "user", "repository"):
            raise ValueError("a sender's own budget is for a spec, a user or a repository")
        if budget.per not in ("", "day", "month") or not 0 < budget.limit < 10**25:
            raise ValueError("a budget has no valid period or limit")
    if question.home_id == home_id(home):
        return []
    own = declared.of_home(home)
    return assessment.assess(home, own, question.budgets, question.work, question.age_seconds)[1]
