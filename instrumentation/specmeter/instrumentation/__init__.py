"""What runs beside the agent. Start with `setup`, `spec`, `agent`, `tool` and `record`."""

import importlib

TYPE_CHECKING = False  # Importing `typing` would cost each hook several milliseconds.
if TYPE_CHECKING:
    from specmeter.instrumentation.calls import record as record
    from specmeter.instrumentation.checks import destructive as destructive
    from specmeter.instrumentation.checks import evaluation as evaluation
    from specmeter.instrumentation.checks import guardrail as guardrail
    from specmeter.instrumentation.children import child_environment as child_environment
    from specmeter.instrumentation.mcp_spans import mcp_client as mcp_client
    from specmeter.instrumentation.mcp_spans import mcp_server as mcp_server
    from specmeter.instrumentation.telemetry import Telemetry as Telemetry
    from specmeter.instrumentation.telemetry import setup as setup
    from specmeter.instrumentation.work import agent as agent
    from specmeter.instrumentation.work import create_agent as create_agent
    from specmeter.instrumentation.work import spec as spec
    from specmeter.instrumentation.work import tool as tool

# Imported on first use: hooks and the CLI read `names` and must not wait for OpenTelemetry.
_MODULES = {
    "Telemetry": "telemetry",
    "agent": "work",
    "child_environment": "children",
    "create_agent": "work",
    "destructive": "checks",
    "evaluation": "checks",
    "guardrail": "checks",
    "mcp_client": "mcp_spans",
    "mcp_server": "mcp_spans",
    "record": "calls",
    "setup": "telemetry",
    "spec": "work",
    "tool": "work",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
