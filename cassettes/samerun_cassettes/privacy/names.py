"""Tells from the words of a name whether its value is a credential.

A name is cut into words, in any style of spelling, and the last that is no carrier is its noun: `secret` in
`SecretString`, `token` in `x-amz-sso_bearer_token`. `max_tokens`, `token_type` and `SecretId` have other nouns.
A kind of token or key that nobody listed is a credential, if its value looks like one. Only the harmless kinds are
listed, such as `next_page_token` and `idempotency_key`.
"""

import re
from enum import Enum, auto
from functools import cache, lru_cache

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.privacy import looks

_WORD = re.compile(r"(?i:md5|sha256|base64|b64|s3(?![a-z]))|[A-Z]++(?![a-z])|[A-Z]?[a-z]++|[A-Z]+(?=[A-Z])")
_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token) (?=[^ ]++$)")
_LONGEST_NAME = 200


class Secrecy(Enum):
    """Which values under a name are credentials."""

    NONE = auto()
    RANDOM = auto()
    OPAQUE = auto()
    ANY = auto()


def words_of(name: bytes) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[-_LONGEST_NAME:].decode("latin-1"))]


class Names:
    """The rule under one version of the defaults, which has `secret_rules`."""

    def __init__(self, defaults: Defaults) -> None:
        assert defaults.secret_rules
        self.rules = rules = defaults.secret_rules
        self.nouns = rules.nouns | rules.opaque_nouns | rules.random_nouns
        self.carriers = rules.carriers | rules.base64_carriers
        self.secrecy = lru_cache(4096)(self._secrecy)
        # `PGPASSWORD` and `apitoken` have no seam. `monkey` and `bypass` must not be given one.
        sure = [first + noun for noun, firsts in rules.sure_before.items() for first in firsts]
        self._run_together = (*sure, *rules.nouns)
        self._identifier = re.compile(rules.identifiers.encode())
        self._login_cookie = re.compile(rules.login_cookie.encode(), re.IGNORECASE)

    def _secrecy(self, name: bytes) -> Secrecy:
        rules, words = self.rules, words_of(name)
        while len(words) > 1 and words[-1] in self.carriers:
            words.pop()
        joined, innermost = "".join(words[-2:]), "".join(words_of(name.rpartition(b"[")[2]))
        if not words or joined in rules.harmless_names or innermost in rules.harmless_names:
            return Secrecy.NONE
        *before, noun = words
        if noun.endswith(self._run_together) or (before and before[-1] in rules.sure_before.get(noun, ())):
            return Secrecy.ANY
        if joined in rules.opaque_names:
            return Secrecy.OPAQUE
        if noun.endswith("token") and noun != "token":
            before, noun = [*before, noun.removesuffix("token")], "token"
        if noun in ("token", "key", "keys") and self._is_harmless(before):
            return Secrecy.NONE
        if noun in rules.opaque_nouns:
            return Secrecy.OPAQUE
        return Secrecy.RANDOM if noun in rules.random_nouns else Secrecy.NONE

    def _is_harmless(self, before: list[str]) -> bool:
        return any(word in self.rules.harmless or word.endswith("page") for word in before)

    def is_secret(self, secrecy: Secrecy, value: bytes) -> bool:
        if secrecy is Secrecy.NONE or not value:
            return False
        if secrecy is Secrecy.ANY:
            return not looks.is_no_value(value)
        if scheme := _SCHEME.match(value):
            return looks.is_opaque(value[scheme.end() :])
        if self._identifier.fullmatch(value):
            return False
        return looks.is_opaque(value) if secrecy is Secrecy.OPAQUE else looks.is_random(value)

    def is_secret_field(self, name: bytes, value: bytes) -> bool:
        return self.is_secret(self.secrecy(name), value)

    def is_secret_header(self, name: bytes, value: bytes) -> bool:
        """A header holds no prose, so less is asked of its value."""
        secrecy = self.secrecy(name)
        if secrecy is Secrecy.OPAQUE or (value[:7].lower() == b"bearer " and b"authenticate" not in name.lower()):
            secrecy = Secrecy.ANY
        elif secrecy is Secrecy.RANDOM:
            secrecy = Secrecy.OPAQUE
        return self.is_secret(secrecy, value)

    def is_login(self, cookie: bytes, value: bytes) -> bool:
        """Whether a cookie is a credential wherever it stands, and not a setting or an id that a prompt may have."""
        if self._login_cookie.search(cookie):
            return looks.is_opaque(value)
        return len(value) >= 32 and looks.is_random(value) and words_of(cookie)[-1:] != ["id"]

    def holds_base64(self, name: bytes) -> bool:
        return not self.rules.base64_carriers.isdisjoint(words_of(name)[-1:])

    def is_setting(self, name: bytes) -> bool:
        return not self.rules.settings.isdisjoint(words_of(name)[-1:])


names_of = cache(Names)
