"""Work that a command hands to the writer through the inbox. Doing a job twice is harmless."""

import datetime as dt
from pathlib import Path

import msgspec

from specmeter.warehouse import inbox
from specmeter.warehouse.home import Home
from specmeter.warehouse.store.manifest import Assignment


class Refresh(msgspec.Struct, tag=True):
    """Take up changed settings or prices."""


class Rebuild(msgspec.Struct, tag=True):
    """Derive everything again."""


class Assign(msgspec.Struct, tag=True):
    assignment: Assignment


class Undo(msgspec.Struct, tag=True):
    assignment_id: str
    at: dt.datetime


Job = Refresh | Rebuild | Assign | Undo


def post(home: Home, job: Job) -> Path:
    return inbox.add(home, msgspec.json.encode(job), inbox.JOB_SUFFIX)


def read(path: Path) -> Job:
    job: Job = msgspec.json.decode(path.read_bytes(), type=Job)
    return job
