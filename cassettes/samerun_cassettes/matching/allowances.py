"""Differences that are there only because the cassette does not hold a value."""

import re

from samerun_cassettes.canonical.headers import role_of
from samerun_cassettes.config import Config
from samerun_cassettes.diff.differences import ABSENT, Change
from samerun_cassettes.model import Request
from samerun_cassettes.privacy import looks
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.privacy.known_values import PLACEHOLDER, SHORTEST
from samerun_cassettes.privacy.names import Secrecy
from samerun_cassettes.privacy.stand_ins import BASE64_PLACEHOLDER
from samerun_cassettes.syntax.blanks import is_placeholder

_REMOVED = PLACEHOLDER.decode()
_LONGEST = 4096
_NAME_BEFORE = re.compile(r"""([\w.-]++)(?:\\*+["'])?+(?:=| ?: ?\\*+["'])(?:\\*+["'])?+$""")
_ONE_VALUE = re.compile(r"""[^\s"'&]++""")


def _is_credential(text: str, before: str, change: Change, scrubber: Scrubber) -> bool:
    """Whether `text` may stand for a credential that was removed after the text `before`."""
    value = text.encode(errors="replace")
    if text == _REMOVED or value in scrubber.short_values:
        return True
    if finders := scrubber.finders:
        if value in finders.environment.values or value == BASE64_PLACEHOLDER:
            return True
        # Under a secret name, a replay's dummy need not look like a credential. Anywhere else it has to.
        named = _NAME_BEFORE.search(before[-100:])
        name = named[1] if named else ""
        if change.recorded == _REMOVED and change.location:
            name = next((part for part in reversed(change.location) if isinstance(part, str)), "")
        if finders.names.secrecy(name.encode(errors="replace")) is not Secrecy.NONE and _ONE_VALUE.fullmatch(text):
            return True
        if not (looks.is_random(value) or looks.is_uuid(value) or looks.is_made_up_key(value)):
            return False
    characters = r"[\w.~+=:%-]" if change.part == "path" else r"[\w.~+=:%/-]"
    return _REMOVED not in text and bool(re.fullmatch(f"{characters}{{{SHORTEST},}}", text))


def _fills_placeholders(change: Change, scrubber: Scrubber) -> bool:
    """Whether the replayed text is the recorded one with a credential wherever one was removed.

    A recording loses a key from every call once it has seen it in a header. A replay may send its key before that.
    """
    if not (isinstance(change.recorded, str) and isinstance(change.replayed, str) and _REMOVED in change.recorded):
        return False
    first, *between, last = change.recorded.split(_REMOVED)
    text = change.replayed
    if not (text.startswith(first) and text.endswith(last)):
        return False
    position, before = len(first), first
    for literal in between:
        end = position
        while True:
            end = text.find(literal, end + 1, position + _LONGEST + len(literal))
            if end < 0:
                return False
            if _is_credential(text[position:end], before, change, scrubber):
                break
        position, before = end + len(literal), literal
    return _is_credential(text[position : len(text) - len(last)], before, change, scrubber)


def _is_same_without_credentials(change: Change, scrubber: Scrubber) -> bool:
    """The replay may know a secret that the recording did not, from its environment. Two JWTs differ in claims."""
    if not (isinstance(change.recorded, str) and isinstance(change.replayed, str) and _REMOVED in change.replayed):
        return False
    return bool(scrubber.finders) and scrubber.text(change.recorded) == scrubber.text(change.replayed)


def is_removed(value: str, *, filtered: bool = False) -> bool:
    """Whether a header's value was a credential; with `filtered`, also whether another recorder blanked it."""
    return value == _REMOVED or (filtered and is_placeholder(value))


def gives_no_headers(request: Request) -> bool:
    """True of a hand-written call that says nothing of them. Its `content-type` may have come with its body."""
    return all(name.lower() == "content-type" for name, _ in request.headers)


def is_allowed_header(change: Change, recorded: Request, config: Config, *, filtered: bool) -> bool:
    """Whether a header that counts differs only because a file left it out or blanked it. See `is_allowed`."""
    if change.part != "header":
        return False
    name, old, new = str(change.location[0]), change.recorded, change.replayed
    is_of_family = role_of(name, config.rules(recorded), config.defaults) == "family"
    if old is ABSENT and (filtered or not recorded.headers):
        return is_of_family
    if not is_of_family or change.inner:
        return False
    # One run may have a credential that the other has no need of.
    return new == _REMOVED if old is ABSENT else old == _REMOVED or (filtered and is_placeholder(old))


def is_allowed(change: Change, recorded: Request, scrubber: Scrubber, *, filtered: bool = False) -> bool:
    """`filtered` is for a run that samerun did not record: other recorders delete what they will not keep."""
    if change.part == "header" and change.recorded is ABSENT:
        return (filtered or not recorded.headers) and change.location[0] in scrubber.defaults.implied_headers
    if change.recorded is ABSENT:
        return filtered and change.replayed == _REMOVED
    return _fills_placeholders(change, scrubber) or _is_same_without_credentials(change, scrubber)
