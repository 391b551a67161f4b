"""Finds credentials by their form alone: a provider's key, a JWT, a private key, a password in a URL.

Keys are long words, and a text has few of those. So the long words are found first, and only they are searched.
"""

import re
import string
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote_to_bytes

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.privacy import looks
from samerun_cassettes.privacy.positions import Found

_IN_A_KEY = (string.ascii_letters + string.digits + "_.+/-").encode()
_AS_WORDS = bytes(ord("a" if byte in _IN_A_KEY else " ") for byte in range(256))
_LONG_WORD = b"a" * 20
_ENCODED_FILE = 16 << 10  # a longer word is a file in base64, which would have a key's form somewhere by chance
_STARTS_A_WORD = rb"(?:(?<![\w+-])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=Bearer\+))"

_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\++[nr])*+((?:[A-Za-z0-9+/=]{16,}+|\\++/)"
    rb"(?:(?:\s|\\++[nr])*+(?:[A-Za-z0-9+/=]|\\++/){16,}+|(?:\s|\\++[nr])*+[A-Za-z0-9+/=]++(?=(?:\s|\\++[nr])*+-----)"
    rb"|\\++/|(?<=/)[A-Za-z0-9+/=]++)*+)"
)
_URL_PASSWORD = re.compile(rb""":(?://|\\/\\/)[^\s/:?#"'<>\\]{0,100}+:([^\s/?#"<>\\]{1,200})@(?=[\w\[])""")
_BEARER = re.compile(rb"Bearer ([\w.~+/-]{16,}+=*+)")


def _long_words(data: bytes) -> Iterator[tuple[int, int]]:
    words, end = data.translate(_AS_WORDS), 0
    while (start := words.find(_LONG_WORD, end)) >= 0:  # which skips ahead, where `re` reads every byte
        if (end := words.find(b" ", start)) < 0:
            end = len(words)
        yield start, end


class WellKnown:
    def __init__(self, defaults: Defaults) -> None:
        assert defaults.secret_rules
        self._forms = forms = defaults.secret_rules.forms
        prefixes = [re.escape(prefix) for form in forms for prefix in form.prefixes.split()]
        self._prefix = re.compile("|".join(prefixes).encode())
        self._key = re.compile(b"%s(?:%s)" % (_STARTS_A_WORD, "|".join(f"({form.pattern})" for form in forms).encode()))

    def in_text(self, data: bytes) -> Iterator[Found]:
        for start, end in _long_words(data):
            if end - start > _ENCODED_FILE and not self._prefix.match(data, start):
                continue
            if self._prefix.search(data, start, end):
                for key in self._key.finditer(data, start, end + 1):
                    yield Found(*key.span(), key[0], kind=self._forms[(key.lastindex or 0) - 1].kind)
        for token in _BEARER.finditer(data):
            if looks.is_random(value := token[1].rstrip(b".")) and not self._key.match(data, token.start(1)):
                yield Found(token.start(1), token.start(1) + len(value), value, kind="a bearer token")
        if b"PRIVATE KEY" in data:
            for key in _PRIVATE_KEY.finditer(data):
                yield Found(*key.span(1), key[1], kind="a private key")
        if b"@" in data:
            for url in _URL_PASSWORD.finditer(data):
                if not looks.is_no_value(url[1]):
                    yield Found(*url.span(1), unquote_to_bytes(url[1]), kind="a password in a URL")


well_known_of = cache(WellKnown)
