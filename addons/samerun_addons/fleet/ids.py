"""The run id that a request carries."""

import hashlib
import re
from collections.abc import Sequence

from samerun_addons.exchange import Exchange
from samerun_addons.recording.record import RUN_HEADER
from samerun_cassettes.model import header

LONGEST = 200
NO_USER = "-"  # urllib and requests send no password at all beside an empty user name

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-")


def bounded(run_id: str) -> str:
    """An id of any length still tells its run from the others."""
    if len(run_id) <= LONGEST:
        return run_id
    return f"{run_id[: LONGEST - 17]}-{hashlib.sha256(run_id.encode(errors='replace')).hexdigest()[:16]}"


def _one(exchange: Exchange, source: str) -> str:
    if source == "proxy-user":
        return "" if exchange.caller.user == NO_USER else exchange.caller.user
    if source == "header":
        return header(exchange.request.headers, RUN_HEADER).encode("latin-1").decode(errors="backslashreplace").strip()
    found = _TRACEPARENT.match(header(exchange.request.headers, "traceparent").strip().lower())
    return found[1] if found else ""


def id_of(exchange: Exchange, sources: Sequence[str]) -> str:
    """The id from the first source that has one; empty if none does."""
    return bounded(next(filter(None, (_one(exchange, source) for source in sources)), ""))
