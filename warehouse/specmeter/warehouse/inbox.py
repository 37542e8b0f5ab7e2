"""The one way in: a folder of files that wait for the loader.

Any process may add a file. It appears whole and on disk, and the loader removes it once its
content is queryable. There is no read position to lose, because loading twice changes nothing.
"""

import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from specmeter.warehouse import durable
from specmeter.warehouse.home import Home

Signal = Literal["traces", "logs", "metrics"]

REQUESTS_SUFFIX = ".otlp"
JOB_SUFFIX = ".job"
ATTACHMENT_SUFFIX = ".parquet"

_UNFINISHED_SUFFIXES = (durable.PARTIAL_SUFFIX, ATTACHMENT_SUFFIX)
_ABANDONED_SECONDS = 600


class Request(NamedTuple):
    """An OTLP export request as protobuf, which the protobuf library has parsed without error."""

    signal: Signal
    body: bytes


def new_path(home: Home, suffix: str) -> Path:
    """A fresh name in the inbox. Names sort by arrival."""
    return home.inbox / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}{suffix}"


def add(home: Home, content: bytes, suffix: str) -> Path:
    """Put one file into the inbox, durably."""
    path = new_path(home, suffix)
    durable.write(path, content)
    return path


def post(home: Home, requests: Sequence[Request]) -> Path:
    """Store `requests` as one file. They are on disk when this returns."""
    return add(home, msgspec.msgpack.encode(requests), REQUESTS_SUFFIX)


def read(path: Path) -> list[Request]:
    """The requests that `post` stored at `path`."""
    return msgspec.msgpack.decode(path.read_bytes(), type=list[Request])


def waiting(home: Home) -> dict[Path, int]:
    """The files that wait for the loader, oldest first, with their sizes."""
    sizes = {}
    for name in sorted(os.listdir(home.inbox)):  # noqa: PTH208 (polled often; iterdir is slower)
        if name.endswith((REQUESTS_SUFFIX, JOB_SUFFIX)):
            try:
                sizes[home.inbox / name] = (home.inbox / name).stat().st_size
            except FileNotFoundError:
                continue  # Loaded since the listing.
    return sizes


def arrival(path: Path) -> float:
    """When a file came into the inbox, in seconds since the epoch."""
    return int(path.name.partition("-")[0]) / 1e9


def sweep(home: Home) -> None:
    """Remove what a killed process left half-written, and so never acknowledged."""
    leftovers = [p for p in home.inbox.iterdir() if p.suffix in _UNFINISHED_SUFFIXES]
    if leftovers and not any(path.suffix == JOB_SUFFIX for path in waiting(home)):
        for path in leftovers:
            if arrival(path) < time.time() - _ABANDONED_SECONDS:
                path.unlink(missing_ok=True)
