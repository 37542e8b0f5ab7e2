"""The environment variables that send a program's usage to a collector, under a SPEC."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from specmeter.collector.receiver import addresses
from specmeter.instrumentation import posting
from specmeter.instrumentation.budgets.claude_code import VARIABLES

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
PROTOCOL = "OTEL_EXPORTER_OTLP_PROTOCOL"
HEADERS = "OTEL_EXPORTER_OTLP_HEADERS"
RESOURCE = "OTEL_RESOURCE_ATTRIBUTES"
LOGS_INTERVAL = "OTEL_LOGS_EXPORT_INTERVAL"
# Each of these beats the general variable for its signal.
PER_SIGNAL = tuple(
    f"OTEL_EXPORTER_OTLP_{signal}_{setting}"
    for signal in ("LOGS", "METRICS", "TRACES")
    for setting in ("ENDPOINT", "PROTOCOL", "HEADERS")
)
ENDPOINTS = (ENDPOINT, *(name for name in PER_SIGNAL if name.endswith("ENDPOINT")))
AUTHORITIES = posting.CERTIFICATE_VARIABLES[1]
EXPORTERS = ("OTEL_LOGS_EXPORTER", "OTEL_METRICS_EXPORTER")
CLAUDE_CODE = {
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    **dict.fromkeys(EXPORTERS, "otlp"),
    "OTEL_LOG_TOOL_NAMES": "1",
}
# Claude Code's switches that put prompts, commands or replies into its telemetry.
NO_CONTENT = {
    "OTEL_LOG_ASSISTANT_RESPONSES": "0",
    "OTEL_LOG_RAW_API_BODIES": "0",
    "OTEL_LOG_SYSTEM_PROMPTS": "0",
    "OTEL_LOG_TOOL_CONTENT": "0",
    "OTEL_LOG_TOOL_DETAILS": "0",
    "OTEL_LOG_USER_PROMPTS": "0",
}


def trust(endpoint: str) -> dict[str, str]:
    """What makes Claude Code and its hooks trust the collector's private authority."""
    path = posting.certificate()
    if not path or not endpoint.startswith("https:"):
        return {}
    return {AUTHORITIES: os.environ.get(AUTHORITIES) or str(Path(path).absolute())}


def for_program(attributes: Mapping[str, str], endpoint: str | None) -> dict[str, str]:
    """This process's environment, with what a program needs to report under `attributes`.

    The user's own variables stay, except where they would defeat an `endpoint` that was given.
    """
    variables = dict(os.environ)
    own = {variables[name].rstrip("/") for name in ENDPOINTS if variables.get(name)}
    if endpoint or not own:
        endpoint = addresses.base_url(endpoint or posting.DEFAULT_ENDPOINT)
        if own - {endpoint}:
            for name in (PROTOCOL, HEADERS, *PER_SIGNAL):
                variables.pop(name, None)
        variables[ENDPOINT] = endpoint
        # Only here: the user's own endpoint may be another vendor's.
        if header := addresses.authorization():
            variables[HEADERS] = _merge(variables.get(HEADERS, ""), header)
        if not posting.is_loopback(endpoint):
            # Gemini CLI would follow the variable, and it cannot export without content.
            variables |= {**NO_CONTENT, "GEMINI_TELEMETRY_ENABLED": "false"}

    variables |= trust(variables.get(ENDPOINT, ""))
    variables[RESOURCE] = _merge(variables.get(RESOURCE, ""), attributes)
    variables |= {name: attributes[key] for key, name in VARIABLES.items() if key in attributes}
    is_grpc = variables.get(ENDPOINT, "").rstrip("/").endswith(":4317")
    for name, value in {**CLAUDE_CODE, PROTOCOL: "grpc" if is_grpc else "http/protobuf"}.items():
        variables[name] = variables.get(name) or value
    return variables


def _merge(pairs: str, added: Mapping[str, str]) -> str:
    """A `key=value,...` list in which `added` replaces the pairs of the same keys."""
    replaced = {key.lower() for key in added}
    kept = [
        pair
        for pair in pairs.split(",")
        if pair.strip() and unquote(pair.partition("=")[0]).strip().lower() not in replaced
    ]
    escaped = [f"{key}={quote(os.fsencode(value), safe='')}" for key, value in added.items()]
    return ",".join(kept + escaped)
