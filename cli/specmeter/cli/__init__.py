"""The `specmeter` command."""
