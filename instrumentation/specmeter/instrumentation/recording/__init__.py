"""Turning a model's request and response into a span."""
