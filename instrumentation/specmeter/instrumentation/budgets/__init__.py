"""Budgets, as an agent meets them. A Python agent starts with `Guard`."""

# Hooks share this package, and must not wait for OpenTelemetry.
lazy from specmeter.instrumentation.budgets.guard import (
    BudgetExceeded,
    CallRateExceeded,
    Guard,
    IterationsExceeded,
    Stopped,
)

__all__ = ["BudgetExceeded", "CallRateExceeded", "Guard", "IterationsExceeded", "Stopped"]
