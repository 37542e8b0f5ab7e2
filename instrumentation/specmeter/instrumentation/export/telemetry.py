"""`setup`: the one call that starts export."""

import atexit
import functools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from specmeter.instrumentation import account, checkout, names
from specmeter.instrumentation.export.processor import Processor
from specmeter.instrumentation.export.sender import PATIENCE_SECONDS
from specmeter.instrumentation.tracing import children, labels, propagation, spans


class Telemetry:
    """A running export. It shuts down at exit, or at the end of a `with` block."""

    def __init__(self, processor: Processor | None) -> None:
        self._processor = processor
        self._is_inherited = False

    @property
    def is_running(self) -> bool:
        return self._processor is not None and not self._processor.is_closed

    @property
    def dropped(self) -> int:
        """How many spans were given up."""
        return self._processor.outlet.sender.dropped if self._processor else 0

    @property
    def endpoint(self) -> str | None:
        """The address that `setup` was given."""
        return self._processor.endpoint if self._processor else None

    @property
    def attributes(self) -> dict[str, str]:
        """What is sent about this process."""
        sent = self._processor.outlet.resource.attributes if self._processor else {}
        return {key: str(value) for key, value in sent.items()}

    def flush(self, patience: float = PATIENCE_SECONDS) -> bool:
        """Deliver what waits. False once the collector has taken nothing for `patience` seconds."""
        return self._processor is not None and self._processor.outlet.sender.flush(patience)

    def shutdown(self) -> None:
        if self._processor:
            self._processor.shutdown()
        if self is _latest:
            children.first_step = None
        atexit.unregister(self.shutdown)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()


_lock = threading.Lock()
_latest = Telemetry(None)


def latest() -> Telemetry:
    """What `setup` last returned."""
    return _latest


def setup(
    service: str | None = None,
    *,
    endpoint: str | None = None,
    attributes: Mapping[str, str] | None = None,
    keep: str | Sequence[str] = (),
    tracer_provider: TracerProvider | None = None,
    clock: Callable[[], int] = time.time_ns,
) -> Telemetry:
    """Export this process's AI usage to a specmeter collector. A second call changes nothing.

    Joins `tracer_provider` or the global one, so call it after the application has set its own.
    `attributes` describe the sender, by default as the login name and the repository around the
    working folder; `keep` names further attributes whose text may be sent; `clock` gives
    nanoseconds since the epoch, for simulations, which get no such default.
    """
    global _latest
    described = {**(attributes or {}), **({SERVICE_NAME: service} if service else {})}
    # Read letter by letter, the `*` of one pattern would let all text through.
    patterns = (keep,) if isinstance(keep, str) else tuple(keep)
    with _lock, spans.quietly("setting up; nothing will be sent"):
        if _latest._is_inherited:
            _latest.shutdown()
        if _latest.is_running:
            return _latest
        owns_provider = not (tracer_provider or _has_global_provider())
        provider = tracer_provider or _global_provider(described)
        found = Resource(_surroundings() if clock is time.time_ns else {})
        processor = Processor(
            lambda: found.merge(provider.resource).merge(Resource(described)), endpoint, patterns
        )
        _record_everything(provider)
        provider.add_span_processor(processor)
        spans.source = spans.Source(provider.get_tracer(names.SCOPE), clock, processor.measure)
        labels.of_process = labels.among({**provider.resource.attributes, **described})
        children.install()
        propagation.install()
        _latest = Telemetry(processor)
        atexit.register(_latest.shutdown)
        if clock is time.time_ns:
            shared = {k: v for k, v in _latest.attributes.items() if k != SERVICE_INSTANCE_ID}
            step = functools.partial(_inherit, endpoint, shared, patterns, owns_provider)
            children.first_step = step
    return _latest


def _inherit(
    endpoint: str | None, attributes: dict[str, str], keep: Sequence[str], owns_provider: bool
) -> None:
    """Export as the parent process does, until this one calls `setup` itself."""
    if not _latest.is_running:
        # An application that has a provider of its own may be about to set one here.
        is_apart = not owns_provider and not _has_global_provider()
        provider = TracerProvider(shutdown_on_exit=False) if is_apart else None
        inherited = setup(
            endpoint=endpoint, attributes=attributes, keep=keep, tracer_provider=provider
        )
        inherited._is_inherited = True


def _has_global_provider() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def _surroundings() -> dict[str, str]:
    """Whose spend this is, named as a coding agent's hook names it, so that budgets add both up."""
    found = {names.USER: account.login_name()}
    with spans.quietly("finding the repository"):
        found[names.REPOSITORY] = checkout.repository(str(Path.cwd())) or ""
    # A name that is not UTF-8 would fail every export.
    return {key: value.encode(errors="replace").decode() for key, value in found.items() if value}


def _global_provider(described: Mapping[str, str]) -> TracerProvider:
    existing = trace.get_tracer_provider()
    if isinstance(existing, TracerProvider):
        return existing
    provider = TracerProvider(resource=Resource.create(described), shutdown_on_exit=False)
    if isinstance(existing, trace.ProxyTracerProvider):
        trace.set_tracer_provider(provider)
    else:
        spans.warn_once(
            f"cannot join a {type(existing).__name__}, so only calls passed to record() count; "
            "give setup() the SDK's provider as tracer_provider"
        )
    return provider


class _Recording(Sampler):
    """Records what the application's sampler drops. Its exporters skip such unsampled spans."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(self, *args: Any, **kwargs: Any) -> SamplingResult:
        result = self._sampler.should_sample(*args, **kwargs)
        if result.decision is not Decision.DROP:
            return result
        return SamplingResult(Decision.RECORD_ONLY, result.attributes, result.trace_state)

    def get_description(self) -> str:
        return self._sampler.get_description()


def _record_everything(provider: TracerProvider) -> None:
    if not isinstance(provider.sampler, _Recording):
        provider.sampler = _Recording(provider.sampler)
    # Tracers copy the sampler when they are made, and libraries make theirs on import.
    with spans.quietly("reaching tracers made earlier; sampling may lose their usage"):
        for tracer in list(provider._tracers.values()):
            tracer.sampler = provider.sampler
