"""Failures that a user can act on. Each message stands alone: commands print it and exit 125."""


class SamerunError(Exception):
    exit_code = 125


class CassetteError(SamerunError):
    """A cassette cannot be read or written."""


class ConfigError(SamerunError):
    """The configuration is not valid."""


class LimitError(SamerunError):
    """Input is past one of the stated limits."""


class NoRoomError(OSError, SamerunError):
    """A temporary file cannot grow. It is an OSError too, since trying again later may work."""

    def __str__(self) -> str:
        return str(self.strerror)


def reason(error: OSError) -> str:
    """The system's words for a failure, without the number and path that `str` adds."""
    return error.strerror or str(error)
