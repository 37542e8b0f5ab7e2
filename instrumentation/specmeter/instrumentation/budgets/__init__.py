"""Budgets, as an agent meets them. A Python agent starts with `Guard`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specmeter.instrumentation.budgets.guard import BudgetExceeded as BudgetExceeded
    from specmeter.instrumentation.budgets.guard import CallRateExceeded as CallRateExceeded
    from specmeter.instrumentation.budgets.guard import Guard as Guard
    from specmeter.instrumentation.budgets.guard import IterationsExceeded as IterationsExceeded
    from specmeter.instrumentation.budgets.guard import Stopped as Stopped

__all__ = ["BudgetExceeded", "CallRateExceeded", "Guard", "IterationsExceeded", "Stopped"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Imported on first use: hooks share this package and must not wait for OpenTelemetry.
    import specmeter.instrumentation.budgets.guard as guard

    return getattr(guard, name)
