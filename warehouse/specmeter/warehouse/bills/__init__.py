"""Providers' bills, read into lines of one shape."""
