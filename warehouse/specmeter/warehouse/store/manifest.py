"""The list of files that make up the warehouse. Replacing it is the one commit point."""

import datetime as dt
from collections.abc import Iterator

import msgspec

from specmeter.instrumentation.presence import exists
from specmeter.warehouse import durable
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home

FORMAT = 1

_RECOVERY = (
    "Restore a backup; or move the home aside without its manifest and run `specmeter rebuild "
    "--from` on it, which recovers the telemetry but not assignments or bills."
)


class Segment(msgspec.Struct):
    """The records from `first` up to `end` by arrival, and all that is derived from them."""

    first: int
    end: int
    # Relation -> file name. A relation with no rows here has no file.
    files: dict[str, str]


class Assignment(msgspec.Struct, frozen=True, kw_only=True):
    """A user's decision that some work belongs to a SPEC. Times are UTC; `until` is excluded."""

    assignment_id: str
    spec_id: str
    conversation_id: str | None = None
    branch: str | None = None
    repository: str | None = None
    user_name: str | None = None
    since: dt.datetime | None = None
    until: dt.datetime | None = None
    assigned_at: dt.datetime
    undone_at: dt.datetime | None = None


class Manifest(msgspec.Struct):
    format: int = FORMAT
    # A digest of the code, settings and prices that the derived files came from.
    derivation: str = ""
    # Where the home was when it was published; the views name their files in full.
    path: str = ""
    segments: list[Segment] = []
    # Relation -> file name, for the small relations that belong to no segment. Each relation
    # of the segments has an empty file here, which gives its columns.
    tables: dict[str, str] = {}
    assignments: list[Assignment] = []
    # Ledger -> its files, oldest first.
    ledgers: dict[str, list[str]] = {}
    # Relation -> the file that stands for what was pruned.
    archive: dict[str, str] = {}
    pruned_before: dt.datetime | None = None
    # It rises with all that is taken in or decided, and with nothing else.
    progress: int = 0
    # The records, requests and inbox files that were set aside as they arrived.
    set_aside: int = 0

    @property
    def end(self) -> int:
        """The `seq` of the next record."""
        return self.segments[-1].end if self.segments else 0

    def names(self) -> Iterator[str]:
        """Every file in use."""
        yield from self.tables.values()
        yield from self.archive.values()
        for names in self.ledgers.values():
            yield from names
        for segment in self.segments:
            yield from segment.files.values()

    def parts(self, relation: str) -> list[str]:
        """The files that have rows of `relation`."""
        holders = [self.archive, *(segment.files for segment in self.segments)]
        return [files[relation] for files in holders if relation in files]


class _Header(msgspec.Struct):
    format: int


def load(home: Home) -> Manifest:
    """The home's manifest, or that of an empty warehouse."""
    if not exists(home.manifest):
        if any(home.data.glob("records-*")):
            raise SpecmeterError(f"{home.manifest} is missing. {_RECOVERY}")
        return Manifest()
    content = home.manifest.read_bytes()
    try:
        if (found := msgspec.json.decode(content, type=_Header).format) > FORMAT:
            raise SpecmeterError(
                f"{home.path} is in format {found}, from a newer specmeter; upgrade to read it."
            )
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.MsgspecError as error:
        raise SpecmeterError(f"{home.manifest} is damaged: {error}. {_RECOVERY}") from error


def prepare(home: Home) -> None:
    """Call before any write: makes the home's folders, unless this version cannot read it."""
    if exists(home.manifest) and not home.is_foreign:
        load(home)
    home.create()


def save(home: Home, manifest: Manifest) -> None:
    durable.write(home.manifest, msgspec.json.encode(manifest))
