"""What stands where a credential was. In what an agent reads, it keeps the form that the agent parses."""

import base64
import re

from samerun_cassettes.defaults.secrets import JWT
from samerun_cassettes.privacy.known_values import PLACEHOLDER

BASE64_PLACEHOLDER = base64.b64encode(PLACEHOLDER)

_JWT = re.compile(rb"(?:Bearer )?%s" % JWT.pattern.encode())


def readable(value: bytes) -> bytes:
    """A JWT keeps its header and claims, and the placeholder is its signature. No service takes that."""
    return value[: value.rindex(b".") + 1] + PLACEHOLDER if _JWT.fullmatch(value) else PLACEHOLDER
