"""Runs a rebuild on a Spark cluster. It needs the extra `spark`."""
