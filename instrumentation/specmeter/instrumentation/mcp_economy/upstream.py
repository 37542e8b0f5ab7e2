"""The server behind the proxy, as lines of JSON: a program's pipes, or a Streamable HTTP URL."""

import asyncio
import contextlib
import json
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

lazy import httpx2
lazy from mcp.client.streamable_http import streamable_http_client
lazy from mcp.shared import inbound
lazy from mcp.shared.message import ClientMessageMetadata, SessionMessage
lazy from mcp_types import jsonrpc_message_adapter

from specmeter.instrumentation import posting
from specmeter.instrumentation.mcp_economy.schemas import Json

MAX_MESSAGE_BYTES = 256 * 2**20
VERSION_META = "io.modelcontextprotocol/protocolVersion"
GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Target:
    """A command, or one URL and the headers to send there."""

    words: Sequence[str]
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.url:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("a URL starts with http:// or https:// and names a host")
            if len(self.words) > 1:
                raise ValueError("nothing may follow a URL")
        elif self.headers:
            raise ValueError("headers go with a URL")
        elif not shutil.which(self.words[0]):
            raise ValueError(
                f"{self.words[0]!r} is not a program that can be run. Give a program and its "
                "arguments as separate words, or a URL that starts with http:// or https://"
            )

    @property
    def url(self) -> str | None:
        return self.words[0] if "://" in self.words[0] else None

    @property
    def label(self) -> str:
        """For messages. Arguments, paths and queries may hold secrets."""
        return urlsplit(self.url).netloc.rpartition("@")[2] if self.url else self.words[0]

    @contextlib.asynccontextmanager
    async def http(self) -> AsyncIterator[Any]:
        """The SDK's transport to the URL."""
        is_local = posting.is_loopback(str(self.url))
        timeout = httpx2.Timeout(30, read=None)
        async with (
            httpx2.AsyncClient(
                headers=self.headers, timeout=timeout, trust_env=not is_local
            ) as web,
            streamable_http_client(
                str(self.url),
                http_client=web,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


@contextlib.asynccontextmanager
async def connect(target: Target) -> AsyncIterator[Pipes | Http]:
    if target.url:
        async with target.http() as (incoming, outgoing):
            yield Http(incoming, outgoing)
        return
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *target.words, stdin=pipe, stdout=pipe, limit=MAX_MESSAGE_BYTES
    )
    pipes = Pipes(process)
    try:
        yield pipes
    finally:
        await pipes.finish()
        for stop in (process.terminate, process.kill):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), GRACE_SECONDS)
            if process.returncode is None:
                stop()


class Pipes:
    transport = "pipe"

    def __init__(self, process: Any) -> None:
        self.process = process

    @property
    def exit_code(self) -> int:
        code: int = 1 if self.process.returncode is None else self.process.returncode
        return code if code >= 0 else 128 - code

    async def write(self, line: bytes) -> None:
        self.process.stdin.write(line)

    async def read(self) -> bytes:
        try:
            return bytes(await self.process.stdout.readline())
        except ValueError as error:
            limit = MAX_MESSAGE_BYTES >> 20
            raise ConnectionError(f"the server sent a message of over {limit} MiB") from error

    async def finish(self) -> None:
        """Say that nothing more will be written."""
        self.process.stdin.close()

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.terminate()


class Http:
    transport = "tcp"
    exit_code = 0

    def __init__(self, incoming: Any, outgoing: Any) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._negotiated: str | None = None
        self._inputs: dict[str, Json] = {}

    async def write(self, line: bytes) -> None:
        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        headers = self._headers(json.loads(line))
        await self._outgoing.send(SessionMessage(message, ClientMessageMetadata(headers=headers)))

    async def read(self) -> bytes:
        async for item in self._incoming:
            if not isinstance(item, Exception):
                result = getattr(item.message, "result", {})
                self._negotiated = result.get("protocolVersion", self._negotiated)
                self._inputs |= {
                    tool["name"]: tool["inputSchema"] for tool in result.get("tools", ())
                }
                text: str = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                return f"{text}\n".encode()
        return b""

    async def finish(self) -> None:
        await self._outgoing.aclose()

    def stop(self) -> None:
        """A server at a URL is not ours to stop."""

    def _headers(self, message: Json) -> dict[str, str]:
        """What a client repeats in headers over HTTP, and leaves out over stdio."""
        method, params = message.get("method", ""), message.get("params") or {}
        stamped = (params.get("_meta") or {}).get(VERSION_META)
        version = stamped or self._negotiated
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version} if version else {}
        if stamped:
            headers[inbound.MCP_METHOD_HEADER] = method
            if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method)), str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
                if method == "tools/call":
                    mirrored = inbound.x_mcp_header_map(self._inputs.get(name, {}))
                    headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
        return headers
