"""The levers in front of any server. What no lever changes is relayed byte for byte."""

import asyncio
import contextlib
import functools
import json
import os
import re
import signal
import sys
import threading
import uuid
from pathlib import Path
from typing import Any

from opentelemetry import propagate, trace

from specmeter.instrumentation import checkout, names
from specmeter.instrumentation.mcp_economy import results, upstream
from specmeter.instrumentation.mcp_economy.menu import Levers
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.mcp_economy.shrinker import Shrinker
from specmeter.instrumentation.tracing import labels, mcp_spans, spans
lazy from specmeter.instrumentation.export.telemetry import setup

_SERVER_META = "io.modelcontextprotocol/serverInfo"
_INTERNAL_ERROR = -32603
_LAST_ANSWERS_SECONDS = 30
# Marks our own request ids, and numbers that travel as text since a float would alter them.
_MARK = f"specmeter-{uuid.uuid4().hex}:"
_MARKED_NUMBER = re.compile(rf'"{_MARK}([-+.0-9eE]+)"')
_describe = functools.lru_cache(16)(checkout.describe)


def run(target: upstream.Target, levers: Levers, endpoint: str | None = None) -> int:
    """Serve on standard input and output until either side ends. Returns the server's exit code."""

    async def main() -> int:
        async with upstream.connect(target) as server:
            # After the server has started: its environment stays as it is, and both load at once.
            setup(os.environ.get("OTEL_SERVICE_NAME") or "specmeter-mcp-proxy", endpoint=endpoint)
            await _Proxy(server, levers).serve()
        return server.exit_code

    return asyncio.run(main())


class _RefusedError(Exception):
    """The server's error response, which goes to the client as it is."""


class _Proxy:
    def __init__(self, server: upstream.Pipes | upstream.Http, levers: Levers) -> None:
        self._server = server
        self._shrinker = Shrinker(levers)
        self._requests: dict[int | str, asyncio.Task[None]] = {}
        self._answers: dict[int | str, asyncio.Future[tuple[Json, bytes]]] = {}
        self._folder = str(Path.cwd())
        self._session: Json = {
            names.MCP_SESSION_ID: uuid.uuid4().hex,
            "network.transport": server.transport,
        }

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        client, server = map(asyncio.create_task, (self._from_client(), self._from_server()))

        def stop() -> None:
            self._server.stop()
            server.cancel()

        def stop_if_failed(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                stop()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        client.add_done_callback(stop_if_failed)
        with contextlib.suppress(asyncio.CancelledError, BrokenPipeError):
            await server
        if client.done():
            client.result()

    async def _from_client(self) -> None:
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[bytes] = asyncio.Queue()

        # A thread, since the loop cannot wait on every kind of input, such as a file.
        def read() -> None:
            with os.fdopen(0, "rb", closefd=False) as stdin, contextlib.suppress(RuntimeError):
                while line := stdin.readline(upstream.MAX_MESSAGE_BYTES + 1):
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, b"")

        threading.Thread(target=read, daemon=True).start()
        while line := await lines.get():
            if len(line) > upstream.MAX_MESSAGE_BYTES:
                limit = upstream.MAX_MESSAGE_BYTES >> 20
                raise ConnectionError(f"the client sent a message of over {limit} MiB")
            message = _parse(line)
            method, params = message.get("method"), message.get("params") or {}
            key = _key(message.get("id"))
            if isinstance(method, str) and isinstance(params, dict):
                if key is not None and key not in self._requests:
                    task = asyncio.create_task(self._answer(message, params, line), name=method)
                    self._requests[key] = task
                    # It is forwarded before the next line is read.
                    await asyncio.sleep(0)
                    continue
                cancelled = _key(params.get("requestId"))
                if method == "notifications/cancelled" and cancelled in self._requests:
                    self._requests[cancelled].cancel()
            # Over HTTP, a line that is not JSON-RPC has nowhere to go.
            with contextlib.suppress(ValueError):
                await self._server.write(line)
        # A lever may have more to send, and closing an HTTP session would lose its answers.
        waiting = [t for t in self._requests.values() if t.get_name() != "subscriptions/listen"]
        if waiting and (self._shrinker.levers or isinstance(self._server, upstream.Http)):
            await asyncio.wait(waiting, timeout=_LAST_ANSWERS_SECONDS)
        await self._server.finish()

    async def _from_server(self) -> None:
        while line := await self._server.read():
            message = _parse(line)
            key = None if "method" in message else _key(message.get("id"))
            if key in self._answers and not self._answers[key].done():
                self._answers[key].set_result((message, line))
                # It is relayed before the next line is read.
                await asyncio.sleep(0)
                continue
            if message.get("method") == "notifications/tools/list_changed":
                self._shrinker.menu = None
            if not str(key).startswith(_MARK):
                _reply(line)

    async def _answer(self, request: Json, params: Json, line: bytes) -> None:
        key, method = request["id"], request["method"]
        heard: tuple[Json, bytes] | None = None
        is_forwarded = False

        async def send(sent_method: str, sent: Json) -> Json:
            nonlocal heard, is_forwarded
            # The client's id, by which it cancels, goes on its own request; ours get new ones.
            is_own = is_forwarded or sent_method != method
            is_forwarded |= not is_own
            if self._shrinker.levers and sent_method == "tools/call":
                # The server's own span then falls under ours, and the two count as one call.
                sent = sent | {"_meta": dict(sent.get("_meta") or {})}
                propagate.inject(sent["_meta"])
            sent_id = f"{_MARK}id-{uuid.uuid4().hex}" if is_own else key
            changed = {"id": sent_id, "method": sent_method, "params": sent}
            heard = await self._ask(sent_id, line if sent is params else _line(request | changed))
            if "error" in heard[0]:
                raise _RefusedError(heard[0]["error"])
            self._learn(heard[0].get("result"))
            result: Json = heard[0].get("result", {})
            return result

        span, failure = self._start(method, params, key), None
        try:
            with labels.attached(trace.set_span_in_context(span, _caller(params))):
                pending = self._shrinker.handle(method, params, send, remembers=True)
                result = await mcp_spans.complete(method, params, pending, self._session)
            outcome = {"result": result}
            failure = "tool_error" if isinstance(result, dict) and result.get("isError") else None
        except _RefusedError as error:
            outcome = {"error": error.args[0]}
            failure = str(error.args[0].get("code")) if isinstance(error.args[0], dict) else "error"
        except asyncio.CancelledError:
            spans.end(span)
            raise
        except Exception as error:
            failure = type(error).__name__
            detail = error if isinstance(error, ConnectionError) else failure
            outcome = {"error": {"code": _INTERNAL_ERROR, "message": f"specmeter: {detail}"}}
        finally:
            del self._requests[key]
        if heard and heard[0]["id"] == key and all(heard[0].get(k) is outcome[k] for k in outcome):
            _reply(heard[1])
        else:
            _reply(_line({"jsonrpc": "2.0", "id": key, **outcome}))
        span.set_attributes(self._session)
        if failure:
            span.set_attribute(names.ERROR_TYPE, failure)
            span.set_status(trace.StatusCode.ERROR)
        spans.end(span)

    async def _ask(self, key: int | str, line: bytes) -> tuple[Json, bytes]:
        self._answers[key] = asyncio.get_running_loop().create_future()
        try:
            await self._server.write(line)
            return await self._answers[key]
        finally:
            del self._answers[key]

    def _start(self, method: str, params: Json, key: int | str) -> trace.Span:
        facts = {
            names.MCP_METHOD: method,
            names.MCP_PROTOCOL_VERSION: _meta(params).get(upstream.VERSION_META),
            "jsonrpc.request.id": str(key),
            **self._session,
            **_describe(self._folder, checkout.current_branch(self._folder)),
        }
        is_named = method in ("tools/call", "prompts/get")
        name = f"{method} {params.get('name')}" if is_named else method
        with labels.attached(_caller(params)):
            return spans.start(name, facts, trace.SpanKind.SERVER)

    def _learn(self, result: Any) -> None:
        match result:
            case {"serverInfo": {"name": str(name)}, "protocolVersion": str(version)}:
                self._session |= {names.MCP_SERVER: name, names.MCP_PROTOCOL_VERSION: version}
            case {"_meta": {**meta}} if isinstance(about := meta.get(_SERVER_META), dict):
                self._session[names.MCP_SERVER] = str(about.get("name"))


def _meta(params: Json) -> dict[str, str]:
    meta = params.get("_meta")
    return {k: v for k, v in meta.items() if isinstance(v, str)} if isinstance(meta, dict) else {}


def _caller(params: Json) -> Any:
    """The client's span, and its SPEC as baggage."""
    return propagate.extract(_meta(params))


def _key(value: object) -> int | str | None:
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def _parse(line: bytes) -> Json:
    """What is not one JSON object is for the other side to judge."""
    try:
        message = json.loads(line, parse_float=_number)
    except ValueError, RecursionError:
        return {}
    return message if isinstance(message, dict) else {}


def _number(digits: str) -> float | str:
    try:
        return results.exact_float(digits)
    except ValueError, ArithmeticError:
        return _MARK + digits


def _line(message: Json) -> bytes:
    text = json.dumps(message, separators=(",", ":"))
    return _MARKED_NUMBER.sub(r"\1", text).encode() + b"\n"


def _reply(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
