"""Writes `warehouse.duckdb`: a small database of views over the manifest's files.

Each publication is a new file, renamed into place. So readers never meet a lock or half a
batch, and an open client keeps its snapshot.
"""

import contextlib
import shutil
from collections.abc import Iterator

import duckdb

from specmeter.warehouse import durable, schema, subjects
from specmeter.warehouse.engine import Engine, literal, model
from specmeter.warehouse.home import Home
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest

_STORED = ("records", "labels", "calls", "tool_calls", "usage", "totals", *subjects.STORED)


class Publisher:
    def __init__(self, home: Home, engine: Engine, store: Files) -> None:
        self._home = home
        self._engine = engine
        self._store = store
        self._draft = home.scratch / "warehouse.duckdb"

    def write_template(self, manifest: Manifest) -> str:
        """Store the views and their comments, which take far longer to make than to copy."""
        self._draft.unlink(missing_ok=True)
        with self._drafting(manifest) as draft:
            _define(draft)
        with self._store.creating("template", ".duckdb") as path:
            self._draft.replace(path)
        return path.name

    def publish(self, manifest: Manifest) -> None:
        shutil.copyfile(self._store.folder / manifest.tables["template"], self._draft)
        with self._drafting(manifest) as draft:
            for relation in schema.relations():
                if relation.is_table:
                    draft.execute(f"insert into {relation.name} {relation.select}")
        # Without write permission, nobody stores work in a file that gets replaced.
        self._draft.chmod(0o440)
        durable.sync(self._draft)
        self._draft.replace(self._home.warehouse)

    @contextlib.contextmanager
    def _drafting(self, manifest: Manifest) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._engine.connection.cursor() as draft:
            draft.execute(f"attach {literal(self._draft)} as draft ({schema.OLD_CLIENTS})")
            draft.execute("use draft; begin")
            # As macros, the stored files stay out of a client's list of relations.
            for name in _STORED:
                files = self._store.relation(manifest, name)
                draft.execute(f"create or replace macro stored_{name}() as table from {files}")
            for name in subjects.LEDGERS:
                files = self._store.ledger(manifest, name)
                draft.execute(f"create or replace macro ledger_{name}() as table from {files}")
            yield draft
            draft.execute("commit; use memory; detach draft")


def _define(draft: duckdb.DuckDBPyConnection) -> None:
    # DuckDB 2 stores `if` as a call of a function that 1.x clients lack.
    draft.execute('create macro "if"(test, yes, no) as case when test then yes else no end')
    draft.execute(f"create macro stored_labelled() as table {model('public/labelled')}")
    for relation in schema.relations():
        if relation.is_table:
            draft.execute(f"create table {relation.name} as from ({relation.select}) limit 0")
        else:
            draft.execute(f"create view {relation.name} as {relation.select}")
        schema.comment(draft, relation, "table" if relation.is_table else "view")
