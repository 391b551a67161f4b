"""Where credentials stand in a header, a URL or a body. Each function gives spans of bytes, and changes nothing."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import msgspec

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.model import Headers
from samerun_cassettes.protocols import websocket
from samerun_cassettes.wire import forms

# One pass finds a name in a query, in XML, or in JSON at any depth of escaping. The 6 ends `\u0026`, JSON's `&`.
_OPENERS = b'"?&;#6<'
# Most text has no name. With every opener made a quote that is found out sooner: `re` skips fast to one literal.
_AS_QUOTES = bytes.maketrans(_OPENERS, b'"' * len(_OPENERS)).lower()
QUERY_VALUE = re.compile(rb"""(?:[^&#\s"'<>\\)]++|\\++/)++""")
XML_VALUE = re.compile(rb"[^<]+(?=</)")
_BARE_WORD = re.compile(rb'[^\s"]++')
_BARE_FORM = re.compile(rb"[\w.-]++=[!-~]*+")  # some token services send a form as text/plain
_USER_INFO = re.compile(rb"^[a-z]+://([^/?#@]*)@")
_COOKIE = re.compile(rb"(?:^|;)\s*(?:([^=;]*)=)?([^;]+)")


class Found(NamedTuple):
    start: int
    end: int
    value: bytes  # with the escaping of its place undone
    spreads: bool = True  # whether it is to be removed from other places too
    stand_in: bytes = b""  # if its place calls for one of its own
    kind: str = ""  # what its form shows it to be


def json_string(data: bytes, start: int, slashes: int) -> Found | None:
    """The string that opens at `start`, in JSON whose quotes stand behind this many backslashes."""
    end = start - 1
    while (end := data.find(b'"', end + 1)) >= 0:
        first = end
        while first > start and data[first - 1] == 0x5C:
            first -= 1
        if end - first < slashes:
            return None
        if (end - first - slashes) % (2 * slashes + 2) == 0:
            value = data[start : end - slashes]
            with suppress(ValueError):
                for _ in range(slashes.bit_length() + 1):
                    value = msgspec.json.decode(b'"%s"' % value).encode()
            return Found(start, end - slashes, value)
    cut_short = _BARE_WORD.fullmatch(data, start)
    return cut_short and Found(*cut_short.span(), cut_short[0])


def _has_scheme(value: bytes) -> bool:
    return value.lower().startswith((b"bearer ", b"bearer+", b"basic ", b"token ", b"aws4-"))


def in_fields(data: bytes, start: int, is_secret: Callable[[bytes, bytes], bool]) -> Iterator[Found]:
    """The named values in the URL-encoded fields from `start` on."""
    for field in data[start:].split(b"&"):
        name, _, value = field.partition(b"=")
        if value and is_secret(unquote_to_bytes(name), unquote_to_bytes(value)):
            yield Found(start + len(name) + 1, start + len(field), unquote_to_bytes(value))
        start += len(field) + 1


def is_form(headers: Headers, body: bytes) -> bool:
    return (forms.is_form(headers) and body[:1] not in (b"{", b"[")) or bool(_BARE_FORM.fullmatch(body))


def in_cookies(value: bytes, *, first_only: bool, is_login: Callable[[bytes, bytes], bool] | None) -> Iterator[Found]:
    """The values in a Cookie header, or the one in a Set-Cookie, whose other fields are attributes."""
    for cookie in _COOKIE.finditer(value.partition(b";")[0] if first_only else value):
        # `name=` with no value deletes a cookie, and has to go on doing so.
        if cookie[0].partition(b"=")[1:] != (b"=", b""):
            content = cookie[2].strip(b'" ')
            yield Found(*cookie.span(2), content, spreads=not is_login or is_login(cookie[1] or b"", content))


class Positions:
    """The positions that one version of the defaults lists by name."""

    def __init__(self, defaults: Defaults) -> None:
        self._defaults = defaults
        self._always = frozenset(name.encode() for name in defaults.secret_fields)
        self._only_with = {name.encode(): others for name, others in defaults.presigned_only_with.items()}
        self._only_with |= {name.encode(): ("grant_type",) for name in defaults.oauth_fields}
        names = b"|".join(re.escape(name) for name in sorted({*self._always, *self._only_with, b"key"}))
        self._named = re.compile(rb'([%s])(%s)(?:(=)|(>)|(\\*+)"\s*+:\s*+\5")' % (_OPENERS, names))
        self._maybe_named = re.compile(rb'"(?:%s)[=>\\"]' % names.translate(_AS_QUOTES))
        self._subprotocol = websocket.key_pattern(defaults.secret_subprotocols)

    def in_text(self, data: bytes, *, key_is_secret: bool = False) -> Iterator[Found]:
        """The values of secret fields in any text: a URL, JSON, XML, or prose that quotes one of them."""
        if not self._maybe_named.search(data.translate(_AS_QUOTES)):
            return
        lowered, done = data.lower(), 0
        in_query = {b"key": key_is_secret} | dict.fromkeys(self._always, True)
        for named in self._named.finditer(lowered):
            (opener, name, equals, angle, slashes), start = named.groups(), named.end()
            found = None
            if start < done:
                continue
            # OAuth hands tokens back in a URL's fragment. Any other name after a # is more likely a comment.
            in_fragment = opener == b"#" and name.endswith(b"_token")
            if equals and (opener in b"?&;" or in_fragment or lowered.endswith(b"\\u002", 0, named.start())):
                if name not in in_query:
                    in_query[name] = any(f"{other}=".encode() in lowered for other in self._only_with[name])
                # Only a value that is taken is read to its end, or each of many names would read all that follows it.
                is_taken = name != b"authorization" or _has_scheme(unquote_to_bytes(data[start : start + 24]))
                if in_query[name] and is_taken and (value := QUERY_VALUE.match(data, start)):
                    found = Found(start, value.end(), unquote_to_bytes(value[0].replace(b"\\", b"")))
            elif name not in self._always:
                continue
            elif angle and opener == b"<" and (value := XML_VALUE.match(data, start)):
                found = Found(start, value.end(), value[0])
            elif slashes is not None and opener == b'"':
                found = json_string(data, start, len(slashes))
            # As a field, `authorization` is a business word too. A credential has a scheme before it.
            if found and found.value and (name != b"authorization" or _has_scheme(found.value)):
                done = found.end
                yield found

    def in_url(self, url: bytes, host: str, configured: frozenset[bytes] = frozenset()) -> Iterator[Found]:
        if user := _USER_INFO.match(url):
            yield Found(*user.span(1), unquote_to_bytes(user[1].rpartition(b":")[2] or user[1]))
        if configured and b"?" in url:
            yield from in_fields(url, url.index(b"?") + 1, lambda name, _: name.lower() in configured)
        yield from self.in_text(url, key_is_secret=host.rsplit(":", 1)[0].endswith(self._defaults.key_query_hosts))

    def in_form(self, headers: Headers, body: bytes, configured: frozenset[bytes] = frozenset()) -> Iterator[Found]:
        if is_form(headers, body):
            oauth = {name.encode() for name in self._defaults.oauth_fields if b"grant_type=" in body}
            names = self._always | configured | oauth
            yield from in_fields(body, 0, lambda name, _: name.lower() in names)
        for part in forms.parts(headers, body):
            if part.content and part.name.lower() in self._always | configured:
                yield Found(part.start, part.start + len(part.content), part.content)

    def in_subprotocols(self, value: bytes) -> Iterator[Found]:
        return (Found(*found.span(1), found[1]) for found in self._subprotocol.finditer(value))


positions_of = cache(Positions)
