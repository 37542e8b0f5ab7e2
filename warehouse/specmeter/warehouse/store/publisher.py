"""Writes `warehouse.duckdb`: a small database of views over the manifest's files.

Each publication is a new file, which that name then links to. So readers never meet a lock or
half a batch, and an open client keeps its snapshot.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import duckdb

from specmeter.warehouse import schema, subjects
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import literal, model, over, parquet
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest
from specmeter.warehouse.store.segments import DERIVED

# Small blocks halve what a publication writes; DuckDB reads them since 1.1. A draft needs no log.
_DRAFT = f"{schema.OLD_CLIENTS}, block_size 16384, recovery_mode no_wal_writes"
_COLUMNS = {"calls": "*, cast(cost_usd + discount_usd as decimal(18, 12)) as list_usd"}


class Publisher:
    def __init__(self, engine: Duck, store: Files) -> None:
        self._engine = engine
        self._store = store
        self._template = ""
        self._added_up: set[Path] = set()

    def write_template(self, manifest: Manifest) -> str:
        """Store the views and their comments, which take far longer to make than to copy."""
        with self._store.creating("template", ".duckdb") as path, self._drafting(path) as draft:
            self._name_files(draft, manifest)
            _define(draft)
        return path.name

    def publish(self, manifest: Manifest) -> None:
        if self._template != manifest.tables["template"]:
            self._template, self._added_up = manifest.tables["template"], set()
            template = literal(self._store.folder / self._template)
            self._engine.run(f"attach or replace {template} as template (read_only)")
        self._add_up(set(self._store.paths(manifest, "usage")))
        with self._store.publishing() as path, self._drafting(path) as draft:
            draft.execute("copy from database template to draft (schema)")
            self._name_files(draft, manifest)
            for relation in schema.relations():
                if relation.is_table:
                    rows = over(relation.select, usage_detail="work.usage_by_file")
                    draft.execute(f"insert into {relation.name} {rows}")

    def _add_up(self, paths: set[Path]) -> None:
        """Read each file of usage once, so that publishing does not slow as history grows."""
        parts = []
        if kept := paths & self._added_up:
            parts.append(f"from usage_by_file where filename in ({', '.join(map(literal, kept))})")
        if news := paths - kept:
            files = f"(select *, filename from {parquet(news)})"
            parts.append(f"({over(model('incremental/usage_by_file'), usage=files)})")
        self._engine.table("usage_by_file", " union all ".join(parts))
        self._added_up = paths

    @contextlib.contextmanager
    def _drafting(self, path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._engine.connection.cursor() as draft:
            draft.execute(f"attach {literal(path)} as draft ({_DRAFT}); use draft; begin")
            yield draft
            draft.execute("commit; use memory; detach draft")

    def _name_files(self, draft: duckdb.DuckDBPyConnection, manifest: Manifest) -> None:
        # As macros, the stored files stay out of a client's list of relations.
        # But for the parameter, DuckDB would open every file of records to define the macro.
        files = self._store.records(manifest, by_name="by_name")
        draft.execute(
            f"create or replace macro stored_records(by_name := true) as table from {files}"
        )
        for name in ("usage", "prices", "assignments", *DERIVED):
            files = self._store.relation(manifest, name)
            select = f"select {_COLUMNS.get(name, '*')} from {files}"
            draft.execute(f"create or replace macro stored_{name}() as table {select}")
        for name in subjects.LEDGERS:
            files = self._store.ledger(manifest, name)
            draft.execute(f"create or replace macro ledger_{name}() as table from {files}")


def _define(draft: duckdb.DuckDBPyConnection) -> None:
    draft.execute(f"create macro stored_labelled() as table {model('public/labelled')}")
    for relation in schema.relations():
        if relation.is_table:
            draft.execute(f"create table {relation.name} as from ({relation.select}) limit 0")
        else:
            # As text, and made without a statement to remember, the views take half the room.
            draft.table_function("query", [relation.select]).create_view(relation.name)
        schema.comment(draft, relation, "table" if relation.is_table else "view")
