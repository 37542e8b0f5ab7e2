"""What runs beside the agent. Start with `setup`, `spec`, `agent`, `tool` and `record`."""

# Hooks share this package, and must not wait for OpenTelemetry.
lazy from specmeter.instrumentation.export.telemetry import Telemetry, setup
lazy from specmeter.instrumentation.recording.calls import record
lazy from specmeter.instrumentation.tracing.checks import destructive, evaluation, guardrail
lazy from specmeter.instrumentation.tracing.children import child_environment
lazy from specmeter.instrumentation.tracing.mcp_spans import mcp_client, mcp_server
lazy from specmeter.instrumentation.tracing.work import agent, create_agent, spec, tool

__all__ = [
    "Telemetry",
    "agent",
    "child_environment",
    "create_agent",
    "destructive",
    "evaluation",
    "guardrail",
    "mcp_client",
    "mcp_server",
    "record",
    "setup",
    "spec",
    "tool",
]
