"""Where state lives."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from specmeter.instrumentation import account
from specmeter.warehouse.errors import SpecmeterError


@dataclass(frozen=True)
class Home:
    """The folder that holds one warehouse, its inbox and its settings."""

    path: Path

    @classmethod
    def default(cls) -> Self:
        """`$SPECMETER_HOME`, or the user's data folder."""
        return cls(account.default_home().resolve())

    @property
    def settings(self) -> Path:
        return self.path / "specmeter.toml"

    @property
    def price_table(self) -> Path:
        """The table that `prices update` fetched, if it was ever run."""
        return self.path / "prices.json"

    @property
    def warehouse(self) -> Path:
        return self.path / "warehouse.duckdb"

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    @property
    def refused(self) -> Path:
        return self.path / "refused.json"

    @property
    def lineage(self) -> Path:
        """A random id that a home shares with its backups, and so with what is restored."""
        return self.path / "lineage"

    @property
    def lock(self) -> Path:
        return self.path / "writer.lock"

    @property
    def turn(self) -> Path:
        """A command locks it to have a server's loader stand aside."""
        return self.path / "turn.lock"

    @property
    def server_lock(self) -> Path:
        return self.path / "server.lock"

    @property
    def crashes(self) -> Path:
        """Where the loader was if native code crashed it."""
        return self.path / "crashes.log"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def data(self) -> Path:
        return self.path / "data"

    @property
    def scratch(self) -> Path:
        """The writer's temporary files."""
        return self.path / "scratch"

    @property
    def is_foreign(self) -> bool:
        """Whether another user runs it. Files that root wrote there would lock that user out."""
        if not self.inbox.exists():
            return False
        if os.geteuid() == 0:
            return self.inbox.stat().st_uid != 0
        return not os.access(self.inbox, os.W_OK)

    def create(self) -> None:
        """Make the folders, before any write. A new home is private to its owner."""
        if self.is_foreign:
            raise SpecmeterError(f"{self.path} belongs to another user; run this as its owner.")
        for folder in (self.path, self.inbox):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.data.mkdir(mode=0o750, exist_ok=True)
