"""Queries that the dashboard's pages need and no command has."""
