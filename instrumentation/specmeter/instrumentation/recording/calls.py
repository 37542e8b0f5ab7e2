"""`record`: one line that turns a model call into a span."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from specmeter.instrumentation import names
from specmeter.instrumentation.recording import providers, streams
from specmeter.instrumentation.recording.model_call import ModelCall
from specmeter.instrumentation.recording.providers import Facts
from specmeter.instrumentation.tracing import spans


def record[Subject](
    subject: Subject,
    *,
    request: Mapping[str, object] | None = None,
    provider: str | None = None,
    purpose: str | None = None,
) -> Subject:
    """Record an Anthropic, OpenAI or Gemini call, and return `subject` for use as before.

    `subject` is an SDK method, as in `record(client.messages.create)(model=...)`, which also
    gives the duration, failures and the request; or a response, stream or awaitable, whose
    arguments may be passed as `request`.
    """
    told = {names.PROVIDER: provider, names.PURPOSE: purpose}
    stated = {key: value for key, value in told.items() if value}
    if inspect.isroutine(subject) or isinstance(subject, functools.partial):
        return cast(Subject, _recording(subject, request or {}, stated))
    return cast(Subject, _follow(subject, ModelCall(_asked(request) | stated, is_timed=False)))


def _recording(method: Callable[..., Any], request: Mapping[str, object], stated: Facts) -> object:
    def begin(arguments: Mapping[str, object]) -> ModelCall:
        return ModelCall(_asked({**request, **arguments}, method) | stated, is_timed=True)

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(kwargs)
        with call.requesting():
            answer = method(*args, **kwargs)
        return _follow(answer, call)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    return functools.wraps(method)(coroutine if inspect.iscoroutinefunction(method) else plain)


def _asked(request: object, method: object = None) -> Facts:
    facts: Facts = {}
    with spans.quietly("reading a request to a model"):
        if hasattr(method, "__self__"):
            facts |= providers.of_method(method)
        facts |= providers.of_request(request)
    return facts


def _follow(answer: object, call: ModelCall) -> object:
    if inspect.isawaitable(answer):
        return _awaiting(answer, call)
    # A mock in the application's tests would pass for any stream or response.
    if not callable(answer):
        if (watched := streams.watch(answer, call)) is not None:
            return watched
        call.see(answer)
    call.finish()
    return answer


async def _awaiting(pending: Awaitable[object], call: ModelCall) -> object:
    with call.requesting():
        answer = await pending
    return _follow(answer, call)
