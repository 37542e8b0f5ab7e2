"""Work that a command hands to the writer through the inbox. Doing a job twice is harmless."""

import datetime as dt
from pathlib import Path

import msgspec

from specmeter.warehouse import durable, inbox
from specmeter.warehouse.home import Home
from specmeter.warehouse.store.manifest import Assignment


class Refresh(msgspec.Struct, tag=True):
    """Take up changed settings or prices."""


class Rebuild(msgspec.Struct, tag=True):
    """Derive everything again."""


class Prune(msgspec.Struct, tag=True):
    before: dt.datetime


class Assign(msgspec.Struct, tag=True):
    assignment: Assignment


class Undo(msgspec.Struct, tag=True):
    assignment_id: str
    at: dt.datetime


class Append(msgspec.Struct, tag=True):
    """Add rows to ledgers, all or none: ledger -> the name of a file from `attachment`."""

    files: dict[str, str]


Job = Refresh | Rebuild | Assign | Undo | Append | Prune


def attachment(home: Home) -> Path:
    """Where to write a Parquet file for `Append`."""
    return inbox.new_path(home, inbox.ATTACHMENT_SUFFIX)


def post(home: Home, job: Job) -> Path:
    """Hand `job` over. Its file disappears once the result is queryable."""
    if isinstance(job, Append):
        for name in job.files.values():
            durable.sync(home.inbox / name)
    return inbox.add(home, msgspec.json.encode(job), inbox.JOB_SUFFIX)


def read(path: Path) -> Job:
    job: Job = msgspec.json.decode(path.read_bytes(), type=Job)
    return job
