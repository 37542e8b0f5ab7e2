"""The standard OTLP exporters, with our defaults where the environment is silent."""

import os
from typing import Any

from opentelemetry.sdk.metrics.export import MetricExporter
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.util.re import parse_env_headers

from specmeter.instrumentation import posting


def for_spans(endpoint: str | None) -> SpanExporter:
    if _is_grpc("traces"):
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter(**_options("traces", endpoint))
    from opentelemetry.exporter.otlp.proto.http import trace_exporter

    return trace_exporter.OTLPSpanExporter(**_options("traces", endpoint))


def for_metrics(endpoint: str | None) -> MetricExporter:
    if _is_grpc("metrics"):
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc

        return over_grpc.OTLPMetricExporter(**_options("metrics", endpoint))
    from opentelemetry.exporter.otlp.proto.http import metric_exporter

    return metric_exporter.OTLPMetricExporter(**_options("metrics", endpoint))


def address(signal: str, endpoint: str | None) -> str:
    """Where `signal` goes: the argument, else the environment, else this machine."""
    if not endpoint and (own := os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")):
        return own
    base = endpoint or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if _is_grpc(signal):
        return base or "http://127.0.0.1:4317"
    return f"{(base or posting.DEFAULT_ENDPOINT).rstrip('/')}/v1/{signal}"


def _options(signal: str, endpoint: str | None) -> dict[str, Any]:
    headers = dict(parse_env_headers(_setting(signal, "HEADERS"), liberal=True))
    headers |= {name.lower(): value for name, value in posting.token_header().items()}
    options: dict[str, Any] = {"endpoint": address(signal, endpoint), "headers": headers}
    # A proxy from the environment cannot reach this machine's loopback, and would see the token.
    if posting.is_loopback(options["endpoint"]):
        if _is_grpc(signal):
            options["channel_options"] = (("grpc.enable_http_proxy", 0),)
        else:
            import requests

            options["session"] = requests.Session()
            options["session"].trust_env = False
    return options


def _is_grpc(signal: str) -> bool:
    return _setting(signal, "PROTOCOL").strip().lower() == "grpc"


def _setting(signal: str, name: str) -> str:
    own = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return own or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
