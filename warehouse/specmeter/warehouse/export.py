"""Copies of the warehouse that need nothing from the home."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb

from specmeter.warehouse import reader, rows, schema
from specmeter.warehouse.engine import OFFLINE, literal
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.schema import Relation

_KINDS = {".duckdb": "duckdb", ".db": "duckdb", ".parquet": "parquet", ".csv": "csv"}


def export(home: Home, path: Path, kind: str | None, names: Sequence[str]) -> dict[str, int]:
    """Write the relations `names`, or all, to `path`, whole or not at all. Gives their sizes.

    A path that ends in `.parquet` or `.csv` takes one relation, by default `usage`; any other
    becomes a folder with a file for each.
    """
    named_kind = _KINDS.get(path.suffix.lower())
    if named_kind and kind and named_kind != kind:
        raise SpecmeterError(f"{path} is not the name of a {kind} file.")
    if not (kind := kind or named_kind):
        raise SpecmeterError(f"End {path} in .duckdb, .parquet or .csv, or give --format.")
    is_one_file = kind != "duckdb" and named_kind is not None
    relations = _chosen(names or (["usage"] if is_one_file else []))
    if is_one_file and len(relations) > 1:
        raise SpecmeterError(f"{path} can hold one relation; name a folder and give --format.")
    if path.resolve() == home.warehouse.resolve() or home.data.resolve() in path.resolve().parents:
        raise SpecmeterError(f"{path} belongs to the warehouse itself; export somewhere else.")

    if kind == "duckdb" and path.exists() and not _is_an_export(path):
        raise SpecmeterError(f"{path} holds something other than an export; name a new file.")

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts, reader.connect(home) as snapshot:
        snapshot.execute(f"set temp_directory = {literal(Path(drafts, 'spill'))}")
        targets = {
            r.name: path if kind == "duckdb" or is_one_file else path / f"{r.name}.{kind}"
            for r in relations
        }
        try:
            if kind == "duckdb":
                sizes = _database(snapshot, relations, Path(drafts, path.name))
            else:
                sizes = {
                    n: _file(snapshot, n, kind, Path(drafts, t.name)) for n, t in targets.items()
                }
        except duckdb.Error as error:
            raise SpecmeterError(f"Nothing was exported: {error}") from error
        for target in set(targets.values()):
            target.parent.mkdir(exist_ok=True)
            Path(drafts, target.name).replace(target)
    return sizes


def _is_an_export(path: Path) -> bool:
    try:
        with duckdb.connect(config=OFFLINE) as client:
            client.execute(
                f"attach {literal(path)} as earlier (type duckdb, read_only); use earlier"
            )
            tables = {name for (name,) in client.execute("show tables").fetchall()}
    except duckdb.Error:
        return False
    return tables <= {relation.name for relation in schema.relations()}


def _chosen(names: Sequence[str]) -> list[Relation]:
    known = {relation.name: relation for relation in schema.relations()}
    if unknown := [name for name in names if name not in known]:
        raise SpecmeterError(f"There is no relation {unknown[0]!r}; there are {', '.join(known)}.")
    # A relation without a key is only another cut of one that has.
    return [known[name] for name in dict.fromkeys(names)] or [r for r in known.values() if r.key]


def _database(
    snapshot: duckdb.DuckDBPyConnection, relations: Sequence[Relation], path: Path
) -> dict[str, int]:
    snapshot.execute(f"attach {literal(path)} as export ({schema.OLD_CLIENTS}); use export")
    sizes = {}
    for relation in relations:
        source = snapshot.table(f"warehouse.{relation.name}")
        columns = [
            f'"{name}" {kind}' for name, kind in zip(source.columns, source.types, strict=True)
        ]
        snapshot.execute(
            f"create table {relation.name} ({', '.join(filter(None, [*columns, relation.key]))})"
        )
        schema.comment(snapshot, relation, "table")
        copied = snapshot.execute(f"insert into {relation.name} from warehouse.{relation.name}")
        ((sizes[relation.name],),) = copied.fetchall()
    snapshot.execute("use warehouse; detach export")
    return sizes


def _file(snapshot: duckdb.DuckDBPyConnection, name: str, kind: str, path: Path) -> int:
    source = snapshot.table(name)
    columns = [
        f"regexp_replace(\"{column}\", {literal(rows.FORMULA)}, '''\\0') as \"{column}\""
        if kind == "csv" and column_type == "VARCHAR"
        else f'"{column}"'
        for column, column_type in zip(source.columns, source.types, strict=True)
    ]
    select = f"select {', '.join(columns)} from {name}"
    ((size,),) = snapshot.execute(f"copy ({select}) to {literal(path)} (format {kind})").fetchall()
    return int(size)
