"""What a value looks like. A name says how much of a credential its value has to look, to be taken for one."""

import re

from samerun_cassettes.privacy.known_values import SHORTEST

_ONE_TOKEN = re.compile(rb"[\w.~+/=:%|!*$@#^&-]++")
_ADDRESS = re.compile(rb"[a-z][a-z0-9+]*+://|arn:|urn:|projects/|(?:~|\.{0,2})/[a-z._][\w.-]{0,14}(?:/|$)|[A-Z]:\\")
_FILE_NAME = re.compile(rb"\.(?:[a-z]{2,4}|mp[34])$")
_WORD = rb"(?:[A-Z]?[a-z]{1,14}+|[A-Z]{1,14}+)"
_WORDS = re.compile(rb"%s(?:[ _./-]?(?<![a-z](?=[a-z]))%s){0,2}" % (_WORD, _WORD))
_SAYS_SECRET = re.compile(rb"(?i)secret|passw|token|key")
_SENTENCE = re.compile(rb"[A-Z][a-z]*+(?: [^ ]++){2,}+(?<=[.?!])")
_SWITCH = re.compile(rb"(?i)true|false|yes|no|on|off|null|none|string|required|optional|[01]|\*++")
_VARIABLE = re.compile(rb"\$\{[^{}]*+\}|\$[A-Z_]++|\{\{[^{}]*+\}\}|\{\w++\}|<[\w -]++>|%s")
# What `shape/standins.py` writes for text, for one digit, for a UUID and for a day.
_FILLER = re.compile(
    rb'(?:\{")?x++\d*+(?:@example\.com|A==?)?|\d|0{8}-0000-4000-8000-\d{12}|2(?:099|[1-9]\d\d)[-/\d]{3,6}[T0:.+Z]*+'
)
_UUID = re.compile(rb"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STRETCH = re.compile(rb"[A-Za-z0-9]{8,}+")
_CAMEL_CASE = re.compile(rb"[a-z]{0,14}+(?:[A-Z][a-z]{2,14}+)*+\d{0,4}")
_MIXED = re.compile(rb"[A-Za-z]\d++[A-Za-z]++\d|\d[A-Za-z]++\d++[A-Za-z]|(?:[a-z][A-Z]++[a-z]?+){3}")


def is_no_value(value: bytes) -> bool:
    """Whether it only speaks of a credential: a switch, a template's variable, or a message."""
    return any(pattern.fullmatch(value) for pattern in (_SWITCH, _VARIABLE, _SENTENCE))


def is_ordinary(value: bytes) -> bool:
    """Whether a text could have it by chance, as `America/Los_Angeles` or a path."""
    if _ADDRESS.match(value) or is_no_value(value):
        return True
    return bool(_WORDS.fullmatch(value)) and not (len(value) >= SHORTEST and _SAYS_SECRET.search(value))


def is_opaque(value: bytes) -> bool:
    return len(value) >= SHORTEST and bool(_ONE_TOKEN.fullmatch(value)) and not is_ordinary(value)


def is_random(value: bytes) -> bool:
    """Whether it has a stretch that is no word, number or date. A UUID or a file's name is taken for an id."""
    if not is_opaque(value) or is_uuid(value) or _FILE_NAME.search(value):
        return False
    for stretch in _STRETCH.findall(value):
        is_long = len(stretch) >= SHORTEST and not stretch.isdigit()
        if (is_long or _MIXED.search(stretch[:64])) and not _CAMEL_CASE.fullmatch(stretch):
            return True
    return False


def is_made_up_key(value: bytes) -> bool:
    """As `test-key-0123456789`."""
    return is_opaque(value) and bool(_SAYS_SECRET.search(value) and re.search(rb"\d", value))


def is_filler(value: bytes) -> bool:
    return bool(_FILLER.fullmatch(value))


def is_uuid(value: bytes) -> bool:
    return bool(_UUID.fullmatch(value))
