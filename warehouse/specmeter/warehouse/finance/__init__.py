"""Keeps bills, compares them with what was metered, closes months and charges them back."""
