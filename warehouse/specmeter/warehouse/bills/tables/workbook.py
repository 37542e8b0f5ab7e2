"""Tables in an xlsx workbook."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterator

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from specmeter.warehouse.bills.tables import files
from specmeter.warehouse.bills.tables.table import MAX_TITLE_ROWS, IsHeader, Table, frame, key
from specmeter.warehouse.errors import SpecmeterError

MAX_BYTES = 512 * 2**20
MAX_CELLS = 20_000_000


def read(content: Iterator[bytes], is_header: IsHeader, sheet: str | None) -> Table | None:
    """The table on the one sheet that has a recognised header."""
    packed = io.BytesIO()
    for block in content:
        packed.write(block)
        files.require_within(packed.tell(), MAX_BYTES, "a workbook")
    try:
        _require_small(zipfile.ZipFile(packed))
        packed.seek(0)
        book = CalamineWorkbook.from_filelike(packed)
        names = [name for name in book.sheet_names if sheet in (None, name)]
        names = names or [name for name in book.sheet_names if key(name) == key(sheet or "")]
        if not names:
            raise SpecmeterError(f"It has no sheet {sheet!r}, only {', '.join(book.sheet_names)}.")
        found = None
        for name in names:
            table = _table(book.get_sheet_by_name(name, load_merged_cells=False), is_header)
            if found and table:
                raise SpecmeterError(
                    f"Sheets {found.sheet!r} and {name!r} both hold a bill. Choose with --sheet."
                )
            found = found or table
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise SpecmeterError(
            f"It is not a readable xlsx workbook ({error}). If it is a zip archive, unpack it."
        ) from error
    return found


def _require_small(archive: zipfile.ZipFile) -> None:
    """A sheet is held as a full grid, so one far cell can cost gigabytes."""
    files.require_within(sum(part.file_size for part in archive.filelist), MAX_BYTES, "a workbook")
    for part in archive.filelist:
        columns, rows = {b"A"}, 0
        with archive.open(part) as xml:
            while block := xml.read(files.BLOCK) + xml.readline(64):
                cells = re.findall(rb' r="([A-Z]{1,3})(\d{1,9})"(?![^>]*/>)', block)
                columns.update(column for column, _ in cells)
                rows = max(rows, int(cells[-1][1])) if cells else rows
        last = max(columns, key=lambda letters: (len(letters), letters))
        width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
        if width * rows > MAX_CELLS:
            raise SpecmeterError(
                f"A sheet reaches {last.decode()}{rows}, which is over the limit of "
                f"{MAX_CELLS:,} cells. Save the bill as CSV."
            )


def _table(sheet: CalamineSheet, is_header: IsHeader) -> Table | None:
    if sheet.start is None:
        return None
    # The library keeps the empty rows above the data but not the empty columns beside it.
    margin = [""] * sheet.start[1]
    rows = (margin + [_text(value) for value in row] for row in sheet.iter_rows())
    above: list[list[str]] = []
    for row in itertools.islice(rows, sheet.start[0] + MAX_TITLE_ROWS + 1):
        if is_header(row):
            chunks = _chunks(rows, len(row), len(above) + 2)
            return Table(header=row, chunks=chunks, above=above, sheet=sheet.name)
        above.append(row)
    return None


def _chunks(rows: Iterator[list[str]], width: int, first_row: int) -> Iterator[pl.DataFrame]:
    while some := list(itertools.islice(rows, 10_000)):
        yield frame(some, width, first_row)
        first_row += len(some)


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    # A numeric cell is a double. Its first 15 digits are what was typed; the rest is noise.
    digits = f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
    # The exponent keeps 1.234 from being taken for a thousand and more.
    return f"{digits}e0" if digits[-4:-3] == "." and "e" not in digits else digits
