"""Tells the words of a program or a protocol, which a shape may keep, from data that stands in their place."""

import re
from functools import lru_cache

from samerun_cassettes.defaults import places as known
from samerun_cassettes.privacy.known_values import PLACEHOLDER

REMOVED = PLACEHOLDER.decode()

# Letters and underscores, and one small number at most: line1, address_line_2, b64_json, sha256.
_IDENTIFIER = re.compile(r"_*[A-Za-z][A-Za-z_]*(?:(?:\d|(?<!_)(?:\d\d|128|256|512))[A-Za-z_]*)?", re.ASCII)
_LONGEST = 64
_WORDS = re.compile(r"[A-Z]{2,4}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SHORT_WORDS = frozenset(known.SHORT_WORDS.split("|"))
_UNSPEAKABLE = re.compile(r"[^aeiouy]{7}|.{25}", re.IGNORECASE)
_UNLIKE_A_WORD = re.compile(r"^[^aeiouy]+$|[^aeiouy]{5}|q[^u]|j[^aeiou]|[^aeiouy][xz][^aeiouy]")
_NUMBER_IN_A_WORD = re.compile(r"\d(?:[a-z]{3}|[A-Z]{3}(?![a-z]))")
_FILLER = re.compile(r"xx+\d*")
_SEPARATORS = re.compile(r"[-\[\]]")
_PROTOCOL_WORD = re.compile(r"[A-Za-z0-9_][\w.:/+-]{0,127}(?:@\d{1,8})?", re.ASCII)
# Filler, a URL, and the names of models that hold a customer's account or project.
_NO_PROTOCOL_WORD = re.compile(r"^x+\d*$|://|^(?:arn|ft):|(?:projects|accounts|tunedModels)/|\d{9}")


def _is_odd(word: str) -> bool:
    lowered = word.lower()
    return lowered not in _SHORT_WORDS and (len(word) < 3 or bool(_UNLIKE_A_WORD.search(lowered)))


@lru_cache(4096)
def _is_identifier(key: str) -> bool:
    if not _IDENTIFIER.fullmatch(key) or _FILLER.fullmatch(key) or _NUMBER_IN_A_WORD.search(key):
        return False
    # An id that happens to have few digits still breaks into scraps where camelCase breaks into words.
    runs = [_WORDS.findall(run) for run in key.split("_")]
    return not any(sum(map(_is_odd, words)) > 1 or any(map(_UNSPEAKABLE.search, words)) for words in runs)


def is_plain_key(key: str) -> bool:
    return key in known.STANDARD_KEYS or (len(key) <= _LONGEST and _is_identifier(key))


def is_plain_name(name: str) -> bool:
    """As `is_plain_key`, for the names of headers, fields and routes, whose words may stand between hyphens."""
    words = [word for word in _SEPARATORS.split(name) if word]
    return 0 < len(name) <= _LONGEST and name != REMOVED and bool(words) and all(map(_is_identifier, words))


def is_protocol_word(text: str) -> bool:
    return bool(_PROTOCOL_WORD.fullmatch(text)) and not _NO_PROTOCOL_WORD.search(text)
