"""Immutable Parquet files, the manifest that lists them, and the database published over them."""
