"""Storage, the SQL models that turn evidence into priced calls, and the ways to read them."""
