"""What a new file has in common with the imports that stand: whose it is, and what it replaces."""

import collections
import datetime as dt
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from specmeter.warehouse.errors import SpecmeterError

DEFAULT_ACCOUNT = "default"

Day = tuple[dt.date, dt.date]
"""The month in which a day is invoiced, and the day."""


class Cell(NamedTuple):
    """Lines of one import, added up."""

    format: str
    month: dt.date
    day: dt.date
    last_day: dt.date
    workspace: str | None
    api_key: str | None
    model: str | None
    token_kind: str | None
    is_usage: bool
    size: Decimal
    """Dollars, or tokens in a file of usage."""
    slack: Decimal
    """How far rounding may have moved `size`."""


class Overlap:
    """A file's cells for one account, beside those that stand on the same days."""

    def __init__(self, new: Sequence[Cell], days: Iterable[Day], standing: Sequence[Cell]) -> None:
        self.days = set(days)
        self.old = [cell for cell in standing if not self.days.isdisjoint(_days_of(cell))]
        shared = {day for cell in self.old for day in _days_of(cell)}
        self._all_new = new
        self._new = [cell for cell in new if not shared.isdisjoint(_days_of(cell))]
        self._has_spans = any(cell.last_day > cell.day for cell in (*self._new, *self.old))
        self._is_same_format = {c.format for c in new} == {c.format for c in self.old}
        self._new_spaces = {cell.workspace for cell in new} - {None}
        self._old_spaces = {cell.workspace for cell in self.old} - {None}

    def is_same_bill(self) -> bool:
        """Whether the amounts show that these are two exports of one bill."""
        if self._is_same_format and self._both_name_workspaces() and not self._shares_workspace():
            return False
        cells = self._differences(lambda c: (self._period(c), c.model, c.token_kind))
        return self._totals_agree() or 0 < len(cells) <= 2 * cells.count(Decimal())

    def is_by_workspace(self) -> bool:
        """Whether the file leaves out workspaces, which then stay as they are."""
        is_comparable = self._is_same_format or self._new_spaces <= self._old_spaces
        is_renamed = self._shares_workspace() and self._totals_agree()
        leaves_some = self._old_spaces - self._new_spaces or (
            self._is_same_format
            and any(c.workspace is None and c.is_usage for c in self.old)
            and all(c.workspace or not c.is_usage for c in self._all_new)
        )
        return bool(
            self._both_name_workspaces() and is_comparable and leaves_some and not is_renamed
        )

    def seems_filtered(self) -> bool:
        """Whether replacing would lose usage that the file has no counterpart for."""
        spaces = self._new_spaces if self.is_by_workspace() else None
        old = [c for c in self.old if c.is_usage and (spaces is None or c.workspace in spaces)]
        new = [c for c in self._new if c.is_usage]
        if sum(c.size + c.slack for c in new) >= sum(c.size - c.slack for c in old):
            return False
        if not self._is_same_format:
            return True
        kept = {(c.day, c.workspace, c.api_key, c.model) for c in new}
        return any((c.day, c.workspace, c.api_key, c.model) not in kept for c in old if c.size)

    def claimed_days(self) -> set[Day]:
        """The file's days, and all those of a line that it can only replace whole."""
        cut = [cell for cell in self.old if not self.days.issuperset(_days_of(cell))]
        if cut and min(self._differences(self._period), default=0) < 0:
            raise SpecmeterError(
                f"It covers only part of a line for {cut[0].day} to {cut[0].last_day} that is "
                "already imported. Export the whole period, or remove the earlier import."
            )
        return self.days.union(*map(_days_of, cut))

    def _both_name_workspaces(self) -> bool:
        return bool(self._new_spaces and self._old_spaces)

    def _shares_workspace(self) -> bool:
        return not self._new_spaces.isdisjoint(self._old_spaces)

    def _period(self, cell: Cell) -> dt.date:
        return cell.month if self._has_spans else cell.day

    def _totals_agree(self) -> bool:
        return set(self._differences(self._period)) == {0}

    def _differences(self, key: Callable[[Cell], Hashable]) -> list[Decimal]:
        """New usage less old for each key, or 0 where rounding accounts for it."""
        gaps: dict[Hashable, Decimal] = collections.defaultdict(Decimal)
        slacks: dict[Hashable, Decimal] = collections.defaultdict(Decimal)
        for sign, cells in ((1, self._new), (-1, self.old)):
            for cell in cells:
                if cell.is_usage and (cell.size or cell.slack):
                    gaps[key(cell)] += sign * cell.size
                    slacks[key(cell)] += cell.slack
        return [gap if abs(gap) > slacks[at] else Decimal() for at, gap in gaps.items()]


class Account(NamedTuple):
    """One of a provider's accounts, as the new file meets it."""

    senders: set[str]
    """Its workspaces and keys."""
    overlap: Overlap


def whose(named: str, senders: set[str], possible: Mapping[str, Account]) -> str:
    """Which of the `possible` accounts a file is about, or the name of a new one."""
    # Every organisation has a default workspace.
    telling = {sender for sender in senders if not sender.lower().startswith("default")}
    shown = [
        name
        for name, each in possible.items()
        if telling & each.senders or each.overlap.is_same_bill()
    ]
    if len(shown) == 1:
        return shown[0]
    if not any(each.overlap.old for each in possible.values()):
        if named or not possible:
            return named or DEFAULT_ACCOUNT
        if len(possible) == 1:
            return next(iter(possible))
    raise SpecmeterError(
        "Nothing shows whether it is a bill of an account that is already imported, or of a "
        f"second organisation. Pass --account {' or --account '.join(sorted(possible))} if it "
        "is, or --account with a new name."
    )


def _days_of(cell: Cell) -> list[Day]:
    days = range((cell.last_day - cell.day).days + 1)
    return [(cell.month, cell.day + dt.timedelta(day)) for day in days]
