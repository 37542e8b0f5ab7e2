"""What runs beside the agent. Start with `setup`, `spec`, `agent`, `tool` and `record`."""

import importlib

TYPE_CHECKING = False  # Importing `typing` would cost each hook several milliseconds.
if TYPE_CHECKING:
    from specmeter.instrumentation.export.telemetry import Telemetry as Telemetry
    from specmeter.instrumentation.export.telemetry import setup as setup
    from specmeter.instrumentation.recording.calls import record as record
    from specmeter.instrumentation.tracing.checks import destructive as destructive
    from specmeter.instrumentation.tracing.checks import evaluation as evaluation
    from specmeter.instrumentation.tracing.checks import guardrail as guardrail
    from specmeter.instrumentation.tracing.children import child_environment as child_environment
    from specmeter.instrumentation.tracing.mcp_spans import mcp_client as mcp_client
    from specmeter.instrumentation.tracing.mcp_spans import mcp_server as mcp_server
    from specmeter.instrumentation.tracing.work import agent as agent
    from specmeter.instrumentation.tracing.work import create_agent as create_agent
    from specmeter.instrumentation.tracing.work import spec as spec
    from specmeter.instrumentation.tracing.work import tool as tool

# Imported on first use: hooks and the CLI read `names` and must not wait for OpenTelemetry.
_MODULES = {
    "Telemetry": "export.telemetry",
    "agent": "tracing.work",
    "child_environment": "tracing.children",
    "create_agent": "tracing.work",
    "destructive": "tracing.checks",
    "evaluation": "tracing.checks",
    "guardrail": "tracing.checks",
    "mcp_client": "tracing.mcp_spans",
    "mcp_server": "tracing.mcp_spans",
    "record": "recording.calls",
    "setup": "export.telemetry",
    "spec": "tracing.work",
    "tool": "tracing.work",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
