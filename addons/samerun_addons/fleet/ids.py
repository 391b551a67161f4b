"""The run id that a request carries."""

import hashlib
import re
from collections.abc import Sequence

from samerun_addons import run_id
from samerun_addons.exchange import Exchange
from samerun_cassettes.config import header_named
from samerun_cassettes.model import header

LONGEST = 200
NO_USER = "-"  # urllib and requests send no password at all beside an empty user name

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-")


def bounded(text: str) -> str:
    """An id of any length still tells its run from the others."""
    if len(text) <= LONGEST:
        return text
    return f"{text[: LONGEST - 17]}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def _one(exchange: Exchange, source: str) -> str:
    headers = exchange.request.headers
    if source == "header":
        return run_id.carried(headers)
    if source == "proxy-user":
        return "" if exchange.caller.user == NO_USER else exchange.caller.user
    if name := header_named(source):
        return run_id.text_of(headers, name)
    found = _TRACEPARENT.match(header(headers, "traceparent").strip().lower())
    return found[1] if found else ""


def id_of(exchange: Exchange, sources: Sequence[str]) -> str:
    """The id from the first source that has one, or else samerun's own header or baggage; empty if none does."""
    return bounded(next(filter(None, (_one(exchange, source) for source in (*sources, "header"))), ""))


def trace_of(exchange: Exchange) -> str:
    return _one(exchange, "traceparent")
