"""What a dialect consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from specmeter.instrumentation import spec_ids
from specmeter.instrumentation.hidden import Facts
from specmeter.warehouse.evidence import Habits

Reader = Callable[[str], Facts]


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


def moai_prompt(text: str) -> Facts:
    """The SPEC and phase of a `/moai` command, in a prompt that the user chose to export."""
    command = spec_ids.moai_command(text)
    return {"phase": command[0], "prompt_spec_id": command[1]} if command else {}
