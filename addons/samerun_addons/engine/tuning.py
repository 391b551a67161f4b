"""What a long-lived proxy switches off in mitmproxy."""

from mitmproxy import http


def skip_type_checks() -> None:
    """Unless Python runs with -O, mitmproxy checks the type of every field of every message, which is slow."""
    http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]
