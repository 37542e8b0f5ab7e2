"""Connecting agents to a collector: through their settings, or through their environment."""
