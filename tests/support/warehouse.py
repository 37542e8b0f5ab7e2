"""A real loader on a scratch home, without the sockets."""

import contextlib
import os

from specmeter.collector.session import Session
from specmeter.warehouse import inbox, jobs, reader, schema


class Warehouse:
    def __init__(self, home, session):
        self.home = home
        self._session = session

    def load(self, *requests):
        """Load these requests as one batch."""
        inbox.post(self.home, requests)
        self._drain()
        return self

    def do(self, job):
        jobs.post(self.home, job)
        self._drain()

    def configure(self, toml):
        self.home.settings.write_text(toml)
        self.do(jobs.Refresh())

    def rows(self, sql):
        return reader.query(self.home, sql).rows

    def records(self, sql):
        return reader.query(self.home, sql).records()

    def value(self, sql):
        ((value,),) = self.rows(sql)
        return value

    def snapshot(self):
        return snapshot(self.home)

    def _drain(self):
        while self._session.step():
            pass


def snapshot(home):
    """The rows of every public relation."""
    return {
        relation.name: sorted(reader.query(home, f"from {relation.name}").rows, key=repr)
        for relation in schema.relations()
        # Rows of `usage_detail` follow the files, and `prices` keeps models that are gone.
        if relation.name not in ("usage_detail", "prices")
    }


def age(home):
    """Let a day pass for the stored files."""
    for path in (home.warehouse, *home.data.iterdir()):
        then = path.lstat().st_mtime_ns - 86400 * 10**9
        os.utime(path, ns=(then, then), follow_symlinks=False)


@contextlib.contextmanager
def opened(home):
    home.create()
    with Session(home) as session:
        yield Warehouse(home, session)
