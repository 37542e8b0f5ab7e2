"""Asking a collector about the budgets that apply to some work, and its answer."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
lazy from http.client import HTTPException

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


class Answer(NamedTuple):
    """Unless `is_whole`, the standings hold no amounts, and leave out the sender's own budgets."""

    standings: list[Standing]
    is_whole: bool


def home_id(home: Path) -> str:
    """Tells a collector that the sender reads the very same ledger."""
    with Notes(home) as notes:
        notes.is_new("id", value=os.urandom(16).hex())
        return str(notes.get("id")[0])


def ask(endpoint: str, headers: Mapping[str, str], question: Question) -> Answer | None:
    """The collector's answer, or None if there is no collector that gives one."""
    url, body = endpoint.rstrip("/") + PATH, json.dumps(question).encode()
    try:
        rows, is_whole = json.loads(posting.post(url, body, headers, _PATIENCE_SECONDS))
        return Answer(standings(rows), is_whole)
    except OSError, HTTPException, ValueError, TypeError:
        return None


def standings(rows: Iterable[Any]) -> list[Standing]:
    """Standings that have been through JSON."""
    return [Standing(Account(*account), *rest) for account, *rest in rows]


def answer(home: Path, question: Question, *, may_read: bool) -> Answer:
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
        return Answer([], True)
    own = declared.of_home(home)
    # The sender says who it is. With limits of its own choice it could find anyone's spend.
    added = question.budgets if may_read else ()
    found = assessment.assess(home, own, added, question.work, question.age_seconds)[1]
    return Answer(found if may_read else [each.veiled() for each in found], may_read)
