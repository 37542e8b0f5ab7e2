"""The receiver's tally of the requests that it refused. It holds nothing that a sender wrote."""

import datetime as dt

import msgspec

from specmeter.warehouse import durable
from specmeter.warehouse.home import Home


class Count(msgspec.Struct, frozen=True):
    requests: int
    last_at: dt.datetime


def read(home: Home) -> dict[str, Count]:
    """By reason, with times in UTC. A tally that cannot be read starts again."""
    try:
        return msgspec.json.decode(home.refused.read_bytes(), type=dict[str, Count])
    except OSError, msgspec.DecodeError:
        return {}


def write(home: Home, counts: dict[str, Count]) -> None:
    durable.write(home.refused, msgspec.json.encode(counts))
