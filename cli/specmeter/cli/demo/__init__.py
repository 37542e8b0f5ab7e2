"""A simulated team and the provider that it calls."""
