"""A header and the rows under it, with every cell as text."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from specmeter.warehouse.errors import SpecmeterError

ROW = "source_row"
MAX_TITLE_ROWS = 100
MAX_COLUMNS = 1000

IsHeader = Callable[[Sequence[str]], object]
"""Gives something true for the row that heads the table."""


@dataclass(kw_only=True)
class Table:
    header: Sequence[str]
    chunks: Iterator[pl.DataFrame]
    """Columns "0", "1", ... and `ROW`. They can be read once."""
    above: Sequence[Sequence[str]] = ()
    sheet: str | None = None
    separator: str | None = None
    is_json: bool = False
    cut_rows: list[int] = field(default_factory=list)
    """The last row, if the file ends before its last cell. Known once `chunks` is read."""

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise SpecmeterError(f"It has over {MAX_COLUMNS:,} columns. Export fewer.")

    def find(self, names: str) -> list[int]:
        """The positions of the columns in `first choice|second choice`."""
        found: list[int] = []
        for name in names.split("|"):
            same = [at for at, title in enumerate(self.header) if key(name) == key(title)]
            same = same or [at for at, title in enumerate(self.header) if key(name) in keys(title)]
            if len(same) > 1:
                raise SpecmeterError(
                    f"Columns {_letters(same[0])} and {_letters(same[1])} are both {name!r}. "
                    "Rename or delete one."
                )
            found += same
        return found

    def cell(self, row: int, column: int) -> str:
        """A cell's address, for a message."""
        if self.is_json:
            return f"Result {row} ({self.header[column]})"
        sheet = f"{self.sheet}!" if self.sheet else ""
        return f"Cell {sheet}{_letters(column)}{row} ({self.header[column].strip()})"


def key(name: str) -> str:
    """What is left of a column's name without case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def keys(title: str) -> set[str]:
    """`Cost (EUR)` answers to `cost_eur` and to `cost`."""
    return {key(title), key(re.sub(r"\([^()]*\)\s*$", "", title))}


def frame(rows: Sequence[Sequence[str | None]], width: int, first_row: int) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.DataFrame(rows, schema, orient="row").with_row_index(ROW, first_row)


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
