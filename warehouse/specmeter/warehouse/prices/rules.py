"""`[[price]]` in the settings."""

import msgspec


class PriceRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A dated rate of the user's own."""

    model: str
