"""Whether samerun can run here at all."""

import sys


def why_unsupported() -> str:
    """Empty on a POSIX system."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        return f"this platform ({sys.platform}) has no fcntl, which samerun needs; on Windows, use WSL or a container"
    return ""
