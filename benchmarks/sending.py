"""Senders that cost little, since they share the cores with the server.

Each keeps its connections open, and returns once every request has been acknowledged.
"""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

import grpc
import uvloop

from specmeter.collector.receiver.over_grpc import SERVICES
from specmeter.warehouse.inbox import Request

PROTOBUF = "Content-Type: application/x-protobuf"
JSON = "Content-Type: application/json"

# Shorter than the server asks for, so that it never waits for the sender.
_RETRY_SECONDS = 0.05
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def over_http(
    url: str, requests: Sequence[Request], at_once: int = 4, headers: Sequence[str] = (PROTOBUF,)
) -> None:
    """An HTTP library would cost more for each small request than the server does."""
    address = urlsplit(url)
    lines = ["POST /v1/%b HTTP/1.1", f"Host: {address.netloc}", *headers, "Content-Length: %d"]
    head = "\r\n".join([*lines, "", ""]).encode()

    async def connection(queue: Iterator[Request]) -> None:
        replies, stream = await asyncio.open_connection(address.hostname, address.port)
        for signal, body in queue:
            while True:
                stream.writelines([head % (signal.encode(), len(body)), body])
                reply = await replies.readuntil(b"\r\n\r\n")
                content = await replies.readexactly(int(_LENGTH.search(reply)[1]))
                if (status := int(reply[9:12])) == 200:
                    break
                if status not in (429, 503):
                    raise ConnectionError(f"{url} answered {status}: {content!r}")
                await asyncio.sleep(_RETRY_SECONDS)
        stream.close()

    uvloop.run(_share(requests, at_once, connection))


def over_grpc(url: str, requests: Sequence[Request], at_once: int = 4) -> None:
    async def caller(channel: grpc.aio.Channel, queue: Iterator[Request]) -> None:
        methods = {key: channel.unary_unary(f"/{name}/Export") for key, name in SERVICES.items()}
        for signal, body in queue:
            while True:
                try:
                    await methods[signal](body)
                    break
                except grpc.aio.AioRpcError as error:
                    # A server that has gone is "unavailable" too.
                    is_connected = channel.get_state() == grpc.ChannelConnectivity.READY
                    if error.code() != grpc.StatusCode.UNAVAILABLE or not is_connected:
                        raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def send() -> None:
        options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
        async with grpc.aio.insecure_channel(urlsplit(url).netloc, options) as channel:
            await _share(requests, at_once, lambda queue: caller(channel, queue))

    uvloop.run(send())


async def _share(requests: Sequence[Request], at_once: int, send: Callable) -> None:
    queue = iter(requests)
    await asyncio.gather(*(send(queue) for _ in range(min(at_once, len(requests)))))
