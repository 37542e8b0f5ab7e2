"""Streams that behave as the SDK's own do, and show each event to a `ModelCall` on the way."""

import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any

from specmeter.instrumentation.recording.model_call import ModelCall


def watch(stream: Any, call: ModelCall) -> Any:
    """`stream` under watch, or None if it is neither a stream nor a manager of one."""
    if hasattr(stream, "_raw_stream"):
        # The SDKs' helpers (`text_stream`, `get_final_message`) all read from this one.
        stream._raw_stream = watch(stream._raw_stream, call)
        return stream
    for method, kind in _KINDS:
        if hasattr(type(stream), method):
            return kind(stream, call)
    return None


class _Watched:
    def __init__(self, inner: Any, call: ModelCall) -> None:
        self._inner = inner
        self._call = call
        self._if_abandoned = weakref.finalize(self, call.finish)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _entered(self, stream: object) -> Any:
        if stream is self._inner:
            return self
        self._if_abandoned.detach()
        return watch(stream, self._call) or stream


class _Manager(_Watched):
    def __enter__(self) -> Any:
        with self._call.requesting():
            return self._entered(self._inner.__enter__())

    def __exit__(self, *raised: object) -> Any:
        try:
            return self._inner.__exit__(*raised)
        finally:
            self._call.finish()


class _Stream(_Manager):
    def __enter__(self) -> Any:
        return self._entered(self._inner.__enter__())

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        try:
            chunk = next(self._inner)
        except BaseException as error:
            self._call.finish(None if isinstance(error, StopIteration) else error)
            raise
        self._call.see_chunk(chunk)
        return chunk

    def close(self) -> None:
        try:
            self._inner.close()
        finally:
            self._call.finish()


class _AsyncManager(_Watched):
    async def __aenter__(self) -> Any:
        with self._call.requesting():
            return self._entered(await self._inner.__aenter__())

    async def __aexit__(self, *raised: object) -> Any:
        try:
            return await self._inner.__aexit__(*raised)
        finally:
            self._call.finish()


class _AsyncStream(_AsyncManager):
    async def __aenter__(self) -> Any:
        return self._entered(await self._inner.__aenter__())

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        try:
            chunk = await anext(self._inner)
        except BaseException as error:
            self._call.finish(None if isinstance(error, StopAsyncIteration) else error)
            raise
        self._call.see_chunk(chunk)
        return chunk

    async def close(self) -> None:
        try:
            await (getattr(self._inner, "close", None) or self._inner.aclose)()
        finally:
            self._call.finish()

    aclose = close


_KINDS = (
    ("__next__", _Stream),
    ("__anext__", _AsyncStream),
    ("__enter__", _Manager),
    ("__aenter__", _AsyncManager),
)
