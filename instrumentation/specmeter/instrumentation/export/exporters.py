"""The standard OTLP exporters, with our defaults where the environment is silent."""

import os
import re
from typing import Any

from opentelemetry.sdk.metrics.export import MetricExporter
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.util.re import parse_env_headers
lazy import requests
lazy from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc_metrics
lazy from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
lazy from opentelemetry.exporter.otlp.proto.http import metric_exporter, trace_exporter

from specmeter.instrumentation import posting

# The exporters tell why they failed only in their log, and in their libraries' words.
_CAUSES = {
    r"Connection refused": "nothing listens there; start `specmeter serve`",
    r"code: 401|UNAUTHENTICATED": f"it needs its token in ${posting.TOKEN_VARIABLE}",
    r"code: 404|UNIMPLEMENTED": "it is not an OTLP collector's address",
    r"BadStatusLine": "it does not speak HTTP; give the collector's OTLP/HTTP port",
    r"connect an http1": "it does not speak gRPC; give the collector's OTLP/gRPC port",
    r"No connection adapters|No scheme": "an address starts with http:// or https://",
    r"key usage extension": "its authority's certificate lacks the keyUsage that Python demands",
    r"CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted for that name; "
    f"a private authority's file goes in ${posting.CERTIFICATE_VARIABLES[0]}",
}


def for_spans(endpoint: str | None) -> SpanExporter:
    if _is_grpc("traces", endpoint):
        return grpc_traces.OTLPSpanExporter(**_options("traces", endpoint))
    return trace_exporter.OTLPSpanExporter(**_options("traces", endpoint))


def for_metrics(endpoint: str | None) -> MetricExporter:
    if _is_grpc("metrics", endpoint):
        return grpc_metrics.OTLPMetricExporter(**_options("metrics", endpoint))
    return metric_exporter.OTLPMetricExporter(**_options("metrics", endpoint))


def address(signal: str, endpoint: str | None) -> str:
    """Where `signal` goes: the argument, else the environment, else this machine."""
    if not endpoint and (own := os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")):
        return own
    base = endpoint or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if _is_grpc(signal, endpoint):
        return base or "http://127.0.0.1:4317"
    return f"{posting.base(base or posting.DEFAULT_ENDPOINT)}/v1/{signal}"


def shown(endpoint: str | None) -> str:
    """Where spans go, for messages: without a login or a query, which may hold secrets."""
    return posting.base(re.sub(r"[^/]*@|\?.*", "", address("traces", endpoint)))


def cause(complaint: str) -> str | None:
    """An exporter's complaint in plain words, if it is a usual one."""
    return next((plain for sign, plain in _CAUSES.items() if re.search(sign, complaint)), None)


def _options(signal: str, endpoint: str | None) -> dict[str, Any]:
    url, is_aside = address(signal, endpoint), _is_aside(signal, endpoint)
    given = parse_env_headers(_setting(signal, "HEADERS"), liberal=True)
    # The exporter adds the environment's headers itself, and `requests` leaves out a None.
    headers: dict[str, str | None] = dict.fromkeys(given) if is_aside else dict(given)
    headers |= {name.lower(): value for name, value in posting.token_header().items()}
    options: dict[str, Any] = {"endpoint": url, "headers": headers}
    # A proxy from the environment cannot reach this machine's loopback, and would see the token.
    is_local = posting.is_loopback(url)
    if _is_grpc(signal, endpoint):
        if is_local:
            options["channel_options"] = (("grpc.enable_http_proxy", 0),)
    elif is_local or is_aside:
        options["session"] = requests.Session()
        options["session"].trust_env = not is_local
    return options


def _is_aside(signal: str, endpoint: str | None) -> bool:
    """Whether the environment describes another backend, whose protocol and keys are not ours."""
    other = _setting(signal, "ENDPOINT")
    return bool(endpoint and other and posting.base(endpoint) != posting.base(other))


def _is_grpc(signal: str, endpoint: str | None) -> bool:
    is_asked = _setting(signal, "PROTOCOL").strip().lower() == "grpc"
    return is_asked and not _is_aside(signal, endpoint)


def _setting(signal: str, name: str) -> str:
    own = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return own or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
