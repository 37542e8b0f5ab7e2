"""One object that serves as `with`, `async with` and a decorator of any kind of function."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, Self, cast

from opentelemetry import context as contexts
from opentelemetry import trace
from opentelemetry.context import Context

from specmeter.instrumentation.tracing import spans


class Run:
    """One pass through a block. Entering it resumes its context, so it can pause at a `yield`."""

    def __init__(self, context: Context, span: trace.Span = trace.INVALID_SPAN) -> None:
        self.span = span
        self._context = context

    def result(self, value: object) -> None:
        """Note the size of what the block produced."""
        if self.span.is_recording():
            spans.note_result(self.span, value)

    def __enter__(self) -> Self:
        self._token = contexts.attach(self._context)
        return self

    def __exit__(self, *_: object) -> None:
        self._context = contexts.get_current()
        contexts.detach(self._token)


class Block:
    """Opens a `Run` each time it is entered, or its decorated function is called."""

    def __init__(self, begin: Callable[[], Run], *, measures_calls: bool = False) -> None:
        self._begin = begin
        self._measures_calls = measures_calls
        self._entered: list[Run] = []
        self._key = f"specmeter.block.{id(self)}"

    def __enter__(self) -> Run:
        run = self._begin()
        # Tasks may share one block and leave it in any order; each finds its run in its context.
        run._context = contexts.set_value(self._key, run, run._context)
        self._entered.append(run)
        return run.__enter__()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        found = contexts.get_value(self._key)
        run = found if isinstance(found, Run) and found in self._entered else self._entered[-1]
        self._entered.remove(run)
        run.__exit__()
        spans.end(run.span, error)

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trail: object) -> None:
        self.__exit__(kind, error, trail)

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with _Call(self, args, kwargs) as call, call.run:
                return call.returns(function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with _Call(self, args, kwargs) as call, call.run:
                return call.returns(await function(*args, **kwargs))

        # Between items the caller runs, and must not find itself inside the block.
        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with _Call(self, args, kwargs) as call:
                steps = function(*args, **kwargs)
                resume, value = steps.send, None
                while True:
                    try:
                        with call.run:
                            item = resume(value)
                    except StopIteration as stop:
                        return stop.value
                    try:
                        resume, value = steps.send, (yield item)
                    except BaseException as thrown:
                        resume, value = steps.throw, thrown

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            with _Call(self, args, kwargs) as call:
                steps = function(*args, **kwargs)
                resume, value = steps.asend, None
                while True:
                    try:
                        with call.run:
                            item = await resume(value)
                    except StopAsyncIteration:
                        return
                    try:
                        resume, value = steps.asend, (yield item)
                    except BaseException as thrown:
                        resume, value = steps.athrow, thrown

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(Function, functools.wraps(function)(wrapper))


class _Call:
    """One call of a decorated function."""

    def __init__(self, block: Block, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        self.run = block._begin()
        self._measures = block._measures_calls and self.run.span.is_recording()
        if self._measures:
            spans.note_arguments(self.run.span, [*args, kwargs] if args else kwargs)

    def returns(self, value: object) -> object:
        if self._measures:
            self.run.result(value)
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        spans.end(self.run.span, error)
