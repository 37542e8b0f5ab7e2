"""Spend against budgets."""
