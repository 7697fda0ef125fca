"""The base of every struct that is saved or passed between the stages."""

import msgspec


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    """Data with a field that the struct lacks is refused, so a renamed field cannot be lost in silence."""


class StoredValue(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The same, for a struct that never changes."""
