"""Failures that a user can act on. Each message stands alone: commands print it and exit 125."""


class SamerunError(Exception):
    exit_code = 125

    def __init__(self, *arguments: object, suggests: tuple[str, ...] = ()) -> None:
        """`suggests` is a command of samerun's, its file and its options, which is printed below the message."""
        super().__init__(*arguments)
        self.suggests = suggests


class CassetteError(SamerunError):
    """A cassette cannot be read or written."""


class ConfigError(SamerunError):
    """The configuration is not valid."""


class LimitError(SamerunError):
    """Input is past one of the stated limits."""


class NoRoomError(OSError, SamerunError):
    """A temporary file cannot grow. It is an OSError too, since trying again later may work."""

    suggests = ()

    def __str__(self) -> str:
        return str(self.strerror)


def reason(error: OSError) -> str:
    """The system's words for a failure, without the number and path that `str` adds."""
    return error.strerror or str(error)
