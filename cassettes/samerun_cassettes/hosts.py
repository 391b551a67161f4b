"""The one spelling of a host: lower case, ASCII, no trailing dot, and no port that is its scheme's own."""

import re
from contextlib import suppress
from functools import lru_cache

_DEFAULT_PORTS = {"http": "80", "ws": "80", "https": "443", "wss": "443"}
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([\d*?]*)")
_WILDCARD = re.compile(r"[*?\[]")
_LONGEST_LABEL = 63  # no name has a longer one, and punycode takes quadratic time


def in_ascii(name: str) -> str:
    """The name as DNS and certificates have it. Python's own `idna` codec would make another name of `straße`."""
    if name.isascii():
        return name
    import unicodedata

    labels = unicodedata.normalize("NFKC", name).lower().replace("\u3002", ".").split(".")
    return ".".join(map(_ascii_label, labels))


def _ascii_label(label: str) -> str:
    if label.isascii() or len(label) > _LONGEST_LABEL or _WILDCARD.search(label):
        return label
    return "xn--" + label.encode("punycode").decode()


def in_unicode(host: str) -> str:
    """The host as people write it, for a glob such as `bü*.test`."""
    labels = host.split(".")
    for index, label in enumerate(labels):
        if label.startswith("xn--") and len(label) <= _LONGEST_LABEL:
            with suppress(UnicodeError):
                labels[index] = label[4:].encode().decode("punycode")
    return ".".join(labels)


@lru_cache(1024)
def canonical(host: str, scheme: str = "") -> str:
    """`host` is NAME or NAME:PORT, or a glob of one. With no scheme, every port stays."""
    found = _WITH_PORT.fullmatch(host)
    name, port = found.groups() if found else (host, "")
    name, port = in_ascii(name).lower().removesuffix("."), port.lstrip("0") or port
    if name.startswith("[") and name.endswith("]"):
        from ipaddress import IPv6Address

        with suppress(ValueError):
            name = f"[{IPv6Address(name[1:-1])}]"
    return name if port in ("", _DEFAULT_PORTS.get(scheme)) else f"{name}:{port}"
