"""What a dialect consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from specmeter.instrumentation import names, spec_ids
from specmeter.instrumentation.hidden import Facts
from specmeter.warehouse.evidence import Habits

Reader = Callable[[str], Facts]

_DECISIONS = {
    **dict.fromkeys(("accept", "auto_accept", "approved"), "allow"),
    **dict.fromkeys(("reject", "denied", "abort"), "block"),
    "modify": "modify",
}
# Claude Code says `user_permanent` each time that a saved rule of the user's matches.
_DECIDERS = {
    **dict.fromkeys(("user", "user_temporary", "user_reject", "user_abort"), "person"),
    **dict.fromkeys(("config", "hook", "user_permanent"), "rule"),
}


@dataclass(frozen=True)
class Dialect:
    """One emitter's departures from the conventions."""

    scope: str  # Lower case; `*` is a wildcard.
    habits: Habits
    # For an evidence field, the attributes that fill it, best first. These replace the
    # conventions' spellings of that field.
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For an attribute, a function from its text to evidence fields. These fill only what no
    # attribute did; an earlier reader beats a later one.
    readers: Mapping[str, Reader] = field(default_factory=dict)


def decision(word: str) -> Facts:
    """A coding agent's answer to whether a tool may run. Codex has several `approved_...`."""
    known = _DECISIONS.get("approved" if word.startswith("approved") else word)
    return {names.GUARDRAIL_DECISION: known} if known else {}


def decider(source: str) -> Facts:
    """Who gave that answer."""
    known = _DECIDERS.get(source.lower())
    return {names.GUARDRAIL_DECIDER: known} if known else {}


def moai_prompt(text: str) -> Facts:
    """The SPEC and phase of a `/moai` command, in a prompt that the user chose to export."""
    command = spec_ids.moai_command(text)
    return {"phase": command[0], "prompt_spec_id": command[1]} if command else {}
