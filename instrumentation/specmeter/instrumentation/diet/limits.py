"""The `[diet]` table of the settings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_LARGEST = 10_000_000


class DietError(ValueError):
    """Something that the user can mend."""


class Limits(NamedTuple):
    """`commands` are the first words of further commands that the hook may shorten."""

    hook: bool = False
    commands: Sequence[str] = ()
    max_lines: int = 50
    max_bytes: int = 2048
    max_instruction_tokens: int = 76_000


def parse(table: Mapping[str, object]) -> Limits:
    """The limits that `table` sets, over the defaults."""
    for key, value in table.items():
        match key:
            case "hook":
                is_valid, wanted = isinstance(value, bool), "true or false"
            case "commands":
                wanted = 'a list of commands, such as ["./ci.sh"]'
                is_valid = isinstance(value, list) and all(
                    isinstance(each, str) and each.strip() for each in value
                )
            case _ if key in Limits._fields:
                wanted = f"a whole number from 1 to {_LARGEST:,}"
                is_valid = type(value) is int and 0 < value <= _LARGEST
            case _:
                raise DietError(f"[diet] has no key {key!r}; it takes {', '.join(Limits._fields)}.")
        if not is_valid:
            raise DietError(f"[diet] {key} must be {wanted}.")
    return Limits(**table)  # type: ignore[arg-type]
