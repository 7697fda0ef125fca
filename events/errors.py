"""The errors that reach a user."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input or usage. The message names the thing, the cause and what to do; commands exit 2."""


class BadRecordError(InputError):
    """The bytes are no valid record, message or state."""


class SchemaError(InputError):
    """Data that is whole, in a form that this release does not know. Whoever meets it must leave it untouched."""


class FutureVersionError(SchemaError):
    """Data in a format that a later release wrote."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format version {found}, and this release reads up to {known}; upgrade jitterscope"
        )


@contextmanager
def explaining_os_error(failure: str, advice: str = "") -> Iterator[None]:
    """Raises an OSError as an InputError that reads `failure: cause; advice`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{failure}: {error.strerror or error}" + (f"; {advice}" if advice else "")
        ) from None
