"""Carrying the labels into threads and processes.

They are read as each child starts. `os.environ` is never changed, so that tasks and threads
that work on different SPECs cannot see each other's.
"""

import functools
import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from typing import Any
from urllib.parse import quote

from opentelemetry import context as contexts
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from specmeter.instrumentation.tracing import labels, spans

_RESOURCE = "OTEL_RESOURCE_ATTRIBUTES"
_POOLS = ("concurrent.futures", "multiprocessing.pool")
_POOL_METHODS = (
    "apply_async",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
    "imap",
    "imap_unordered",
)
_TRACE_CONTEXT = TraceContextTextMapPropagator()

# What a child of `multiprocessing` does first, since only a forked one inherits the export.
first_step: Callable[[], object] | None = None


def child_environment(base: Mapping[str, str] | None = None) -> dict[str, str]:
    """`base`, by default this process's environment, with the current SPEC, agent and span."""
    environment = dict(os.environ if base is None else base)
    if own := labels.current():
        pairs = environment.get(_RESOURCE, "").split(",")
        given = {pair.partition("=")[0].strip(): pair for pair in pairs if pair.strip()}
        # Labels that the caller put into `base` itself are meant; inherited ones are stale.
        inherited = os.environ.get(_RESOURCE, "").split(",")
        kept = {
            k: pair for k, pair in given.items() if k not in labels.KEYS or pair not in inherited
        }
        ours = {key: f"{key}={quote(value, safe='')}" for key, value in own.items()}
        environment[_RESOURCE] = ",".join(labels.overlay(ours, kept).values())
    # Under an unsampled parent, a child's own sampler would drop its usage.
    if trace.get_current_span().get_span_context().trace_flags.sampled:
        headers: dict[str, str] = {}
        _TRACE_CONTEXT.inject(headers)
        environment |= {name.upper(): value for name, value in headers.items()}
    return environment


@functools.cache
def install() -> None:
    """Continue the parent process's trace, and hand the labels on to our own children."""
    if "TRACEPARENT" in os.environ and not trace.get_current_span().get_span_context().is_valid:
        headers = {name: os.environ.get(name.upper(), "") for name in _TRACE_CONTEXT.fields}
        contexts.attach(_TRACE_CONTEXT.extract(headers, contexts.get_current()))
    for owner, name, wrapper in (
        (subprocess.Popen, "__init__", _popen),
        (threading.Thread, "start", _start),
        (BaseProcess, "start", _start),
        (ThreadPoolExecutor, "submit", _submit),
        (ProcessPoolExecutor, "submit", _submit),
        *((Pool, name, _submit) for name in _POOL_METHODS),
    ):
        setattr(owner, name, _around(getattr(owner, name), wrapper))


def _around(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(owner: object, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper(original, owner, *args, **kwargs)

    return method


def _popen(original: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    with spans.quietly("labelling a subprocess"):
        # Past eleven arguments, `env` is among them.
        if labels.current() and len(args) <= 11:
            kwargs["env"] = child_environment(kwargs.get("env"))
    original(*args, **kwargs)


def _start(original: Callable[..., None], child: Any) -> None:
    # A pool's workers outlive the block that happened to start them.
    target = getattr(child, "_target", None)
    is_pooled = str(getattr(target, "__module__", "")).startswith(_POOLS)
    if not is_pooled and labels.current():
        child.run = _carrying(child.run)
    if first_step and isinstance(child, BaseProcess):
        vars(child)["run"] = functools.partial(_in_turn, first_step, child.run)
    original(child)


def _in_turn(*steps: Callable[[], object]) -> None:
    for step in steps:
        step()


def _submit(original: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    # A forked worker starts with the labels of its birth, which each task must replace.
    if labels.current() or not isinstance(pool, ThreadPoolExecutor):
        if args:
            args = (_carrying(args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = _carrying(kwargs["func"])
    return original(pool, *args, **kwargs)


def _carrying(task: Callable[..., Any]) -> Callable[..., Any]:
    """`task`, to be run elsewhere as if here. It can be pickled if `task` can."""
    parent = trace.get_current_span().get_span_context()
    return functools.partial(_resume, labels.current(), parent, task)


def _resume(
    own: labels.Labels, parent: trace.SpanContext, task: Any, /, *args: Any, **kwargs: Any
) -> Any:
    context = trace.set_span_in_context(trace.NonRecordingSpan(parent))
    with labels.attached(labels.bind(own, context)):
        return task(*args, **kwargs)
