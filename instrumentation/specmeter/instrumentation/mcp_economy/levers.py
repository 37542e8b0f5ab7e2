"""Three ways to make data smaller: fewer rows, fewer fields, and a denser notation."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

lazy import toon_format

from specmeter.instrumentation import estimates
from specmeter.instrumentation.mcp_economy.schemas import DEPTH, Path


def collections(data: Any, path: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    """Each list that is not inside another list, with the keys that lead to it."""
    if isinstance(data, list):
        yield path, data
    elif isinstance(data, dict) and len(path) < DEPTH:
        for key, value in data.items():
            yield from collections(value, (*path, key))


def cut(
    data: Any, limit: int, offset: int = 0, whole: Collection[Path] = ()
) -> tuple[Any, dict[Path, int]]:
    """`data` with `limit` rows of each longer collection, and those collections' full lengths."""
    found = dict(collections(data))
    # A list as long as a table is wide names its columns.
    widths = {len(rows[0]) for rows in found.values() if rows and isinstance(rows[0], list)}
    lengths = {
        path: len(rows)
        for path, rows in found.items()
        if len(rows) > limit
        and path not in whole
        and (isinstance(rows[0], list) or len(rows) not in widths)
    }
    for path in lengths:
        data = _put(data, path, found[path][offset : offset + limit])
    return data, lengths


def fields(data: Any) -> set[str]:
    """The names that `select` can pick from `data`."""
    if isinstance(data, list):
        return {name for row in data if isinstance(row, dict) for name in row}
    if not isinstance(data, dict):
        return set()
    return set(data).union(*(fields(value) for value in data.values() if _is_rows(value, data)))


def select(data: Any, wanted: Collection[str]) -> Any:
    """`data` with only the `wanted` fields, of its own and of its rows."""
    if isinstance(data, list):
        return [_pick(row, wanted) for row in data]
    # If only fields of rows are named, totals and cursors around the rows stay.
    keeps_frame = not any(name in data for name in wanted)
    kept = {}
    for key, value in data.items():
        if key in wanted:
            kept[key] = value
        elif _is_rows(value, data) and not fields(value).isdisjoint(wanted):
            kept[key] = select(value, wanted)
        elif keeps_frame and not (isinstance(value, list) and fields(value)):
            kept[key] = value
    return kept


def toon(data: Any, *rivals: Sequence[str]) -> str | None:
    """`data` as TOON, if it holds a table, beats each rival's blocks and decodes to the same."""
    if not any(_is_table(rows) for _, rows in collections(data)):
        return None
    try:
        text = toon_format.encode(data, delimiter="|")
        is_smaller = all(estimates.tokens(text) < sum(map(estimates.tokens, r)) for r in rivals)
        return text if is_smaller and toon_format.decode(text) == data else None
    except ValueError, RecursionError:
        return None


def _is_table(rows: list[Any]) -> bool:
    return len(rows) > 1 and all(
        isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows
    )


def _is_rows(value: object, parent: dict[str, Any]) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and len(parent) == 1)


def _pick(row: Any, wanted: Collection[str]) -> Any:
    return {key: row[key] for key in row if key in wanted} if isinstance(row, dict) else row


def _put(data: Any, path: Path, rows: list[Any]) -> Any:
    return data | {path[0]: _put(data[path[0]], path[1:], rows)} if path else rows
