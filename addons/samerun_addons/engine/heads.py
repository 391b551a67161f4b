"""Addresses and headers, between mitmproxy's forms and samerun's."""

import re
from functools import lru_cache
from typing import NamedTuple

from mitmproxy import http
from mitmproxy.net.http import status_codes, url

from samerun_cassettes.model import Headers

_NOT_IN_NAME = re.compile(rb"[^!#$%&'*+.^_`|~0-9A-Za-z-]")
_ONE_LINE = bytes.maketrans(b"\0\r\n\x0b\x0c", b"     ")


class Target(NamedTuple):
    host: str  # in ASCII, and with its trailing dot if it has one, which a resolver heeds
    port: int
    tls: bool

    def url(self, path: str) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == (443 if self.tls else 80) else f":{self.port}"
        return f"{'https' if self.tls else 'http'}://{host}{port}{path}"


def target_of(address: str) -> Target:
    """Raises ValueError unless `address` is an http or https URL."""
    scheme, host, port, _ = url.parse(address)
    return Target(host.decode(), port, scheme == b"https")


def headers_of(fields: http.Headers) -> Headers:
    return tuple([(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields.fields])


def request_headers(request: http.Request, target: Target) -> Headers:
    """HTTP/2's `:authority` is given as `host` if it is not the target, since it then says more than the URL does."""
    headers, authority = headers_of(request.headers), request.data.authority.decode("latin-1")
    if not request.is_http2 or "host" in request.headers:
        return headers
    own = ("", target.url("").partition("://")[2], f"{target.host}:{target.port}")
    return headers if authority in own else (("host", authority), *headers)


@lru_cache(256)
def _field_name(name: str) -> bytes:
    return _NOT_IN_NAME.sub(b"-", name.encode("latin-1", "replace")) or b"-"


def fields_of(headers: Headers) -> http.Headers:
    """Recorded text cannot end a header or start another."""
    return http.Headers(
        [
            (_field_name(name), value.encode("latin-1", "replace").translate(_ONE_LINE).strip())
            for name, value in headers
        ]
    )


def phrase_of(status: int, reason: str) -> bytes:
    return (reason or status_codes.RESPONSES.get(status, "")).encode("latin-1", "replace").translate(_ONE_LINE)
