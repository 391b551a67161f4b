"""Credentials in a file as it lies on disk: those that samerun removes, and those that it leaves and may be one.

A finding gives a place and never a value.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from samerun_cassettes.defaults import newest
from samerun_cassettes.lint.finding import LintFinding
from samerun_cassettes.model import Call, Cassette, Headers
from samerun_cassettes.noise.echoes import answer_texts, leaves, parsed
from samerun_cassettes.privacy.known_values import PLACEHOLDER, SHORTEST, apart
from samerun_cassettes.privacy.positions import Found
from samerun_cassettes.privacy.well_known import well_known_of
from samerun_cassettes.syntax import jsonpaths
from samerun_cassettes.syntax.blanks import is_placeholder
from samerun_cassettes.syntax.jsonpaths import Location
from samerun_cassettes.wire import forms
from samerun_cassettes.wire.edits import spliced

CONVERTING_REMOVES = "A converted copy lacks it."

_SECRET_NAME = re.compile(r"(?:secret|passw(?:or)?d|passcode|token|(?:api|access|secret).?key|auth)$", re.IGNORECASE)
_HARMLESS_NAME = re.compile("page|next|prev|continu|cursor|sync|resum|progress|client.*token|idempot", re.IGNORECASE)
_OPAQUE = re.compile(rf"(?=\D*\d)[\w.~+/=-]{{{SHORTEST},}}")
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)
_REMOVED = PLACEHOLDER.decode()

_Texts = dict[tuple[str, Location], str]


def _by_form(text: str) -> list[Found]:
    found = well_known_of(newest()).in_text(text.encode(errors="replace"))
    return sorted(one for one in found if PLACEHOLDER not in one.value)


def hidden(text: str) -> str:
    """The text without whatever looks like a credential: one may be the name of a field, or of a host."""
    spans = apart([(found.start, found.end) for found in _by_form(text)])
    return spliced(text.encode(errors="replace"), [(*span, PLACEHOLDER) for span in spans]).decode()


def _header_texts(where: str, headers: Headers) -> _Texts:
    texts: _Texts = {}
    for name, value in headers:
        key = (where, (name.lower(),))
        texts[key] = f"{texts[key]}\n{value}" if key in texts else value
    return texts


def _texts(call: Call) -> _Texts:
    """All the text of a call, by its place."""
    request, url = call.request, urlsplit(call.request.url)
    texts: _Texts = {("the URL", ()): unquote(url.netloc + url.path), ("the error", ()): call.error}
    for name, value in forms.fields(url.query.encode(errors="replace")):
        key = ("the query field", (name.decode(errors="replace"),))
        texts[key] = texts.get(key, "") + (value or b"").decode(errors="replace")
    texts |= _header_texts("the request's header", request.headers)
    texts |= {("the request's body", at): str(value) for at, value in leaves(parsed(request.headers, request.body))}
    if response := call.response:
        texts |= _header_texts("the answer's header", response.headers + response.trailers)
        texts |= {("the answer's body", at): text for at, text in answer_texts(response).items()}
    for number, message in enumerate(call.messages, 1):
        texts |= {(f"message {number}", at): str(value) for at, value in leaves(parsed((), message.data))}
    return texts


def _was_real(where: str, saved: str, scrubbed: str) -> bool:
    """Whether what was removed was more than a filter's placeholder, or a header such as `Cookie: lang=en`."""
    gone: list[str] = []
    position = 0
    for kept in scrubbed.split(_REMOVED):
        if kept:
            end = saved.find(kept, position)
        elif gone:  # nothing was kept after this placeholder, so it stands for all the rest
            end = len(saved)
        else:
            end = 0
        gone.append(saved[position:end])
        position = end + len(kept)
    values = [_SCHEME.sub("", value, count=1) for value in gone[1:]]
    shortest = SHORTEST // 2 if where.endswith("header") else 1
    return any(len(value) >= shortest and _REMOVED not in value and not is_placeholder(value) for value in values)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _kinds(text: str) -> str:
    """Names each credential of a well-known form in the text."""
    counts = Counter(kind for kind, _ in dict.fromkeys((found.kind, found.value) for found in _by_form(text)))
    return ", ".join(kind if count == 1 else f"{kind} ({count} of them)" for kind, count in counts.items())


def _problem(where: str, at: Location, text: str) -> str:
    if kinds := _kinds(text):
        return f"it looks like {kinds}. To remove it, give its form under secrets: {{patterns: [...]}}"
    name = next((part for part in reversed(at) if isinstance(part, str)), "")  # an item goes by its list's name
    is_named = _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name)
    if not is_named or not _OPAQUE.fullmatch(text) or is_placeholder(text) or _REMOVED in text:
        return ""
    if where == "the query field":
        return "it is named like a credential. To remove it, give its form under secrets: {patterns: [...]}"
    rule = f"headers: [{_quoted(name)}]" if where.endswith("header") else f"fields: [{_quoted(jsonpaths.spell(at))}]"
    return f"it is named like a credential. To remove it: secrets: {{{rule}}}"


def _place(where: str, at: Location) -> str:
    if where.endswith(("header", "field", "label")):
        return f"{where} {json.dumps(at[0])}"
    return f"{jsonpaths.spell(at)} in {where}" if at else where


def _in_texts(steps: tuple[int, ...], host: str, saved: _Texts, clean: _Texts, done: set[int]) -> Iterator[LintFinding]:
    # Places come from the scrubbed side, whose names hold no known credential.
    for (where, at), text in clean.items():
        before = saved.get((where, at), "")
        if before != text and _REMOVED in text and _was_real(where, before, text):
            kinds = _kinds(before)
            problem = f"a credential{f' ({kinds})' if kinds else ''}. {CONVERTING_REMOVES}"
            yield LintFinding("credential", steps, host, _place(where, at), problem)
        if (mark := hash((where, at, text))) not in done:  # a conversation repeats its history in every request
            done.add(mark)
            if problem := _problem(where, at, "\n".join([*map(str, at), text]) if _in_a_name(at) else text):
                yield LintFinding("credential", steps, host, _place(where, at), problem)


def _in_a_name(at: Location) -> bool:
    return any(isinstance(name, str) and len(name) >= SHORTEST and hidden(name) != name for name in at)


def find(saved: Cassette, scrubbed: Cassette) -> Iterator[LintFinding]:
    done: set[int] = set()
    labels: list[_Texts] = [
        {("the label", (name,)): value for name, value in one.run.labels.items()} for one in (saved, scrubbed)
    ]
    yield from _in_texts((), "the run", labels[0], labels[1], done)
    if saved.outcome and scrubbed.outcome:
        for turn, clean_turn in zip(saved.outcome.turns, scrubbed.outcome.turns, strict=True):
            yield from _in_texts((), "the ingress", _texts(turn), _texts(clean_turn), done)
    for step, (before, after) in enumerate(zip(saved.calls, scrubbed.calls, strict=True), 1):
        clean = _texts(after)
        yield from _in_texts((step,), after.request.host, clean if before == after else _texts(before), clean, done)
