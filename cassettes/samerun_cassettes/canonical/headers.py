"""Sorts a request's headers. Each one counts, or is noise, or is watched: a difference in it is then a warning.

The first of these that names a header decides: `match_headers`; `ignore_headers`; the first release's four names;
credentials and noise; the families. Any other header is watched, so one that nobody listed never differs in silence.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

from samerun_cassettes import hosts
from samerun_cassettes.canonical.hidden import gap_for
from samerun_cassettes.config import Rules
from samerun_cassettes.defaults import newest
from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.model import Request

# A header counts if it is `named`, or of a `family`.
Role = Literal["named", "family", "noise", "watched"]

_BOUNDARY = re.compile(r';\s*boundary=(?:"[^"]*"|[^;]*)', re.IGNORECASE)
_SPACED_SEPARATOR = re.compile(r"(?<![ \t])[ \t]*+([,;])[ \t]*+")


def _among(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob.lower()) for glob in globs)


@lru_cache(4096)
def _role(name: str, matched: tuple[str, ...], ignored: tuple[str, ...], defaults: Defaults) -> Role:
    if name in map(str.lower, matched):
        return "named"
    if _among(name, ignored):
        return "noise"
    if name in defaults.counted_headers:
        return "named"
    # A warning decides no match, so a run of the first release, which knew of no noise, has the newest list.
    known = defaults if defaults.noise_headers else newest()
    if name in known.secret_headers or _among(name, known.noise_headers):
        return "noise"
    return "family" if _among(name, defaults.header_families) and name not in defaults.loose_headers else "watched"


def role_of(name: str, rules: Rules, defaults: Defaults) -> Role:
    return _role(name, rules.match_headers, rules.ignore_headers, defaults)


def _other_host(value: str, request: Request) -> str | None:
    """What `Host` says that the URL does not. So HTTP/2, which has no such header, and `as` make no difference."""
    own, value = request.host, hosts.canonical(value)
    port = re.search(r":\d+$", own)
    if port:
        own, value = own.removesuffix(port[0]), value.removesuffix(port[0])
    else:
        value = value.removesuffix(":443").removesuffix(":80")
    return None if value == own else value


def _meaning(name: str, value: str, request: Request) -> str | None:
    """One spelling of a value. None if it says no more than the header's absence."""
    if name == "host":
        return _other_host(value, request)
    if name == "content-type":
        return _BOUNDARY.sub("", value).lower().replace(" ", "")
    if name in ("accept", "prefer"):
        return None if value == "*/*" else _SPACED_SEPARATOR.sub(r"\1", value)
    for made_up in newest().made_up_headers:
        if name == made_up.name and re.fullmatch(made_up.value, value):
            return gap_for(value)
    return value


def _with_roles(roles: tuple[Role, ...], request: Request, rules: Rules, defaults: Defaults) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in request.headers:
        name = name.lower()
        if role_of(name, rules, defaults) in roles:
            separator = "; " if name == "cookie" and "watched" in roles else ", "
            joined[name] = f"{joined[name]}{separator}{value.strip()}" if name in joined else value.strip()
    result = {}
    for name, value in joined.items():
        # What a rule names counts as it is written, but for the two that an unchanged agent may spell anew.
        is_literal = role_of(name, rules, defaults) == "named" and name not in ("host", "content-type")
        if (meaning := value if is_literal else _meaning(name, value, request)) is not None:
            result[name] = meaning
    return result


def counted(request: Request, rules: Rules, defaults: Defaults) -> dict[str, str]:
    return _with_roles(("named", "family"), request, rules, defaults)


def watched(request: Request, rules: Rules, defaults: Defaults) -> dict[str, str]:
    return _with_roles(("watched",), request, rules, defaults)
