"""What other recorders write in place of a value that they will not keep."""

import re

_PLACEHOLDER = re.compile(
    r"[\W_]*(?:(?:[A-Z0-9]+[-_ ])*(?:redacted|filtered|scrubbed|placeholder|dummy|removed|masked|x{3,})[\W_]*|\*{3,})",
    re.IGNORECASE,
)


def is_placeholder(value: str) -> bool:
    """Whether a value is what a recorder's filter left in place of the real one."""
    return len(value) <= 100 and _PLACEHOLDER.fullmatch(value) is not None
