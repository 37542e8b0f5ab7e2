"""Tables in text, separated by commas, semicolons, tabs or bars."""

import csv
import itertools
import re
from collections.abc import Iterator

import polars as pl

from specmeter.warehouse.bills.tables.table import MAX_TITLE_ROWS, ROW, IsHeader, Table
from specmeter.warehouse.errors import SpecmeterError

MAX_ROW_CHARACTERS = 2**20


def read(text: Iterator[str], is_header: IsHeader) -> Table | None:
    """The table whose header is recognised. The separator is the one that makes it so."""
    *lines, rest = (next(text) + next(text, "")).split("\n", MAX_TITLE_ROWS + 1)
    lines.append(rest)
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    for at, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        for separator in (declared[1] if declared else "") + ",;\t|":
            header = _cells(line, separator)
            if separator.isascii() and is_header(header):
                above = [_cells(title, separator) for title in lines[:at]]
                table = Table(header=header, chunks=iter(()), above=above, separator=separator)
                body = itertools.chain(["\n".join(lines[at + 1 :])], text)
                # A spreadsheet does not show the `sep=` line.
                first_row = at + (1 if declared else 2)
                table.chunks = _chunks(table, body, first_row, f"{separator} " in line)
                return table
    return None


def _cells(line: str, separator: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _chunks(table: Table, text: Iterator[str], row: int, is_spaced: bool) -> Iterator[pl.DataFrame]:
    separator, width = table.separator or ",", len(table.header)
    # Two spare columns catch a row that a stray separator has shifted.
    names = separator.join(map(str, range(width + 2)))
    rest = ""
    for block in itertools.chain(text, [None]):
        if block is None:
            if rest and "\n" not in rest and len(_cells(rest, separator)) < width:
                table.cut_rows.append(row)
            whole, rest = _whole_rows(rest + "\n")
        else:
            whole, rest = _whole_rows(rest + block)
        if is_spaced:
            whole = re.sub(f'{re.escape(separator)} +"', f'{separator}"', whole)
        try:
            chunk = pl.read_csv(
                f"{names}\n{whole}".encode(),
                separator=separator,
                infer_schema=False,
                truncate_ragged_lines=True,
            ).with_row_index(ROW, row)
        except pl.exceptions.PolarsError as error:
            raise _bad_quote(row) from error
        row += chunk.height
        if rest and (block is None or len(rest) > MAX_ROW_CHARACTERS):
            raise _bad_quote(row)
        spare = pl.col(str(width), str(width + 1))
        for shifted in chunk.filter(pl.any_horizontal(spare.str.strip_chars() != ""))[ROW]:
            raise SpecmeterError(
                f"Row {shifted} has more cells than the header. "
                f"Put quotes around the value that holds a {separator!r}."
            )
        yield chunk.drop(str(width), str(width + 1))


def _whole_rows(text: str) -> tuple[str, str]:
    """Split after the last line end that is outside quotes."""
    end = text.rfind("\n") + 1
    quotes = text.count('"', 0, end)
    while quotes % 2:
        start = text.rfind("\n", 0, end - 1) + 1
        quotes -= text.count('"', start, end)
        end = start
    return text[:end], text[end:]


def _bad_quote(row: int) -> SpecmeterError:
    return SpecmeterError(
        f"Row {row} or one after it has a stray or unclosed quote, or is over "
        f"{MAX_ROW_CHARACTERS:,} characters long. Mend the row or export the file again."
    )
