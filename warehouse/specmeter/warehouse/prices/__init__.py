"""List prices and users' own rates, as rows that SQL can join."""
