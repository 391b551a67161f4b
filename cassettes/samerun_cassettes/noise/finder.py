"""From the changes in a request to the values that vary, and from those to the fewest and narrowest rules.

`variations` takes changes apart, and judges nothing. The caller picks those that its evidence shows to be noise, and
`rules_for` gives their rules. A rule is for a whole field where the field holds nothing else, and otherwise for the
value's own form, next to the words that stood by it.

Invariant: a value that the agent made up and an answer echoes gets `bind` or `bind_text`, and never `ignore` or `mask`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from samerun_cassettes.canonical.hidden import Binary
from samerun_cassettes.diff import causes
from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.diff.differences import Change, spell
from samerun_cassettes.noise import kinds, reordering, texts
from samerun_cassettes.noise.kinds import Kind
from samerun_cassettes.noise.rules import Rule
from samerun_cassettes.noise.texts import Swap
from samerun_cassettes.syntax import jsonpaths
from samerun_cassettes.syntax.jsonpaths import Location

_NAME = re.compile(r"[\w.:+-]+")
_NAMES_NOISE = re.compile(r"(?i:(?:^|_)(?:id|uuid|at|ts|nonce)$|time)|[a-z](?:Id|At)$")
_NAMES_ANYTHING = re.compile(r"(?i)value$|^(?:v|val|data|content|text|output|result)$")
_INDEX = re.compile(r'("(?:[^"\\]|\\.)*")|(?<=\[)\d+(?=\])')
_CLOSE = 1e-5  # the relative difference up to which two fractions differ only in their last digits
_KEPT_DIGITS = 6
_DISTINCTIVE = 8
_LONGEST_LABEL = 60

_ValuesAt = Callable[[str], list[Any]]  # what a JSONPath finds in the recorded body


class Variation(NamedTuple):
    """One value that differs. With `field`, a rule may name its place instead of its text."""

    change: Change
    swap: Swap
    kind: Kind
    place: Cause  # what it would be a change of, were it real
    field: str = ""
    is_echoed: bool = False

    @property
    def is_known(self) -> bool:
        return self.kind not in (kinds.UNKNOWN, kinds.REWRITTEN, kinds.BYTES)


def general(change: Change) -> str:
    """The change's path, for every item of each list."""
    return _INDEX.sub(lambda found: found[1] or "*", change.path)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _distance(old: str, new: str) -> float:
    """The relative difference of two fractions; infinite for anything else."""
    if not all(re.fullmatch(r"-?\d+\.\d+(?:[eE][-+]?\d{1,2})?", one) for one in (old, new)):
        return math.inf
    one, other = Decimal(old), Decimal(new)
    return float(abs(one - other) / (max(abs(one), abs(other)) or 1))


def _field(change: Change, swaps: Sequence[Swap], body: Any, values_at: _ValuesAt) -> str:
    """What a rule could name, if the value is all that stands there. It has `[*]` only if that hides no other kind."""
    old = change.recorded
    is_whole = _is_number(old) or _NAME.fullmatch(old) or swaps[0].old == old
    if change.part == "header" or (change.part == "query" and is_whole):
        return str(change.location[0])
    if change.part != "body" or not (change.location and is_whole):
        return ""
    name = change.location[-1]
    says_what = isinstance(name, str) and not _NAMES_ANYTHING.search(name)
    if _is_number(old):
        return general(change) if says_what else change.path
    if causes.cause_of(change, body) != "content" and not _NAMES_NOISE.search(str(name)):
        return ""
    path = general(change)
    if path == change.path:
        return path
    form = swaps[0].form
    alike = re.compile(form.pattern if form else _shape([swaps[0].old, swaps[0].new]))
    others = values_at(path)
    are_alike = all(isinstance(one, str) and alike.search(one) and (form or len(one) == len(old)) for one in others)
    return path if says_what and are_alike else ""


def _is_resized(swap: Swap) -> bool:
    return len(swap.old) != len(swap.new)


def _variations(change: Change, body: Any, values_at: _ValuesAt, is_echoed: Callable[[str], bool]) -> list[Variation]:
    old, new, place = change.recorded, change.replayed, causes.cause_of(change, body)

    def whole(kind: Kind, field: str = "") -> list[Variation]:
        return [Variation(change, Swap(spell(old), spell(new), None, "", ""), kind, place, field)]

    if change.is_bound or place == "model" or change.part in ("method", "kind", "status"):
        return whole(kinds.REWRITTEN)
    if isinstance(old, Binary) and isinstance(new, Binary) and change.part == "body":
        return whole(kinds.BYTES, change.path)
    if isinstance(old, list) and isinstance(new, list) and change.part == "body":
        is_conversation = causes.in_prompt(change) and len(change.location) == 1
        return whole(kinds.REWRITTEN) if is_conversation else whole(kinds.ORDER, general(change))
    result = []
    swaps: Sequence[Swap] | None = None
    if _is_number(old) and _is_number(new):
        was, now = str(old), str(new)
        found = texts.aligned(was, now)
        swaps = [Swap(was, now, found[0].form if found else None, "", "")]
    elif isinstance(old, str) and isinstance(new, str):
        moves, in_order = reordering.undone(old, new) if change.part == "body" else ((), new)
        for move in moves:
            swap = Swap("\0".join(move.old), "\0".join(move.new), move.form, "", "")
            result.append(Variation(change, swap, move.form.kind, place))
        if moves and in_order == old:
            return result
        swaps = texts.aligned(str(old), str(in_order))
    if not swaps:
        return whole(kinds.REWRITTEN)
    field, name = _field(change, swaps, body, values_at), str(change.location[-1]) if change.location else ""
    for swap in swaps:
        kind = kinds.kind_of(swap.old, swap.new, swap.before or name, swap.form)
        if kind == kinds.UNKNOWN and _distance(swap.old, swap.new) <= _CLOSE:
            kind = kinds.LAST_DIGITS
        if kind == kinds.UNKNOWN and kinds.is_size(swap.before) and any(map(_is_resized, set(swaps) - {swap})):
            kind = kinds.SIZE
        may_be_bound = kind not in (kinds.LAST_DIGITS, *kinds.OF_FILES)
        result.append(Variation(change, swap, kind, place, field, may_be_bound and is_echoed(swap.old)))
    return result


def variations(changes: Iterable[Change], body: Any, is_echoed: Callable[[str], bool]) -> list[Variation]:
    """Every change has at least one, or shares those of its `outer`. `body` is the recorded one."""
    wholes = {id(change.outer or change): change.outer or change for change in changes}
    values_at = cache(lambda path: list(jsonpaths.find(body, [path]).values()))
    return [one for change in wholes.values() for one in _variations(change, body, values_at, is_echoed)]


def timings(text: str, location: Location, body: Any) -> list[Variation]:
    """The durations that a tool measured, as if they had differed. `0.02s` may agree for many runs, and then not."""
    change = Change("body", location, text, kinds.retimed(text))
    found = variations([change], body, lambda value: False) if change.replayed != text else []
    return [
        one._replace(swap=one.swap._replace(new=one.swap.old))
        for one in found
        if one.kind == kinds.DURATION and one.place == "tool-result"
    ]


def _shape(samples: Sequence[str]) -> str:
    """A pattern for these values and their like. A few samples do not show all of an alphabet, so it is a usual one."""

    def are(pattern: str) -> bool:
        return all(re.fullmatch(pattern, sample) for sample in samples)

    lengths = {len(sample) for sample in samples}
    count = f"{{{min(lengths)}}}" if len(lengths) == 1 else "+"
    if are(r"\d+"):
        return rf"\d{count}" if min(lengths) > _DISTINCTIVE else r"\d+"
    if are(r"-?\d+(?:\.\d+)?"):
        return r"-?\d+(?:\.\d+)?"
    if are("[0-9a-f]+"):
        return f"[0-9a-f]{count}"
    if are(r"[a-z0-9_]+") or are(r"[A-Z0-9_]+"):
        return rf"\w{count}"
    if are(r"[\w-]+"):
        return rf"[\w-]{count}"
    return r"[\w+/-]+=*" if are(r"[\w+/-]+=*") else r"[\w.:+-]+"


def _surroundings(one: Variation) -> tuple[str, str]:
    """The patterns for what stands before and after a value."""
    swap = one.swap
    if one.kind in kinds.OF_FILES:
        return "", ""
    if swap.form and one.kind == kinds.TIMESTAMP and swap.before.endswith("_") and swap.old.isdigit():
        return "(?<=_)", r"(?!\d)"  # in the name of any tool or file
    if label := swap.label:
        return f"(?<={texts.literal(label)})", ""
    if word := swap.next_word:
        return "(?<![0-9A-Za-z])", f"(?={texts.literal(word)})"
    if swap.form or (one.is_known and len(swap.old) >= _DISTINCTIVE):
        return "(?<![0-9A-Za-z])", "(?![0-9A-Za-z])"
    is_alone = swap.before[-1:] in ("", "\n") and swap.after[:1] in ("", "\n")
    return ("(?m)^", "$") if is_alone and len(swap.old) > 2 and not swap.old.isalpha() else ("", "")


def _text_rule(group: Sequence[Variation]) -> Rule | None:
    first = group[0]
    if first.kind in (kinds.TEXT_ORDER, kinds.FILE_ORDER) and first.swap.form:
        return Rule("unordered_text", first.swap.form.pattern, "content")
    if first.kind == kinds.LAST_DIGITS:
        cut = first.swap.old.index(".") + 1 + _KEPT_DIGITS
        if any(one.swap.old[:cut] != one.swap.new[:cut] for one in group):
            return None
        return Rule("mask", rf"(?<=\d\.\d{{{_KEPT_DIGITS}}})\d+", "content")
    before, after = _surroundings(first)
    if not before and first.kind not in kinds.OF_FILES:
        return None
    samples = [value for one in group for value in (one.swap.old, one.swap.new)]
    value = first.swap.form.pattern if first.swap.form else _shape(samples)
    if value == r"\d+" and any(one.kind == kinds.DURATION for one in group):
        value = r"\d+(?:\.\d+)?"
    if value == r"\d+" and after == "$":
        value = r"\d{3,7}" if all(3 <= len(sample) <= 7 for sample in samples) else value
    if not after and value.endswith("}") and not first.swap.form:
        after = "(?![0-9A-Za-z])" if "-]" in value or first.swap.after[:1] == "_" else r"\b"
    return Rule("bind_text" if any(one.is_echoed for one in group) else "mask", before + value + after, "content")


def _field_rule(group: Sequence[Variation], path: str) -> Rule:
    first = group[0]
    change, is_echoed = first.change, any(one.is_echoed for one in group)
    if change.part in ("header", "query"):
        return Rule("ignore_headers" if change.part == "header" else "ignore_query", first.field, "content")
    if first.kind == kinds.BYTES:
        return Rule("ignore", first.field, "content", path_glob(path))
    if first.kind == kinds.ORDER:
        return Rule("unordered", first.field, "content")
    if first.kind == kinds.LAST_DIGITS and _is_number(change.recorded):
        most = max(_distance(one.swap.old, one.swap.new) for one in group)
        power = max(math.ceil(math.log10(most or 1e-12)) + 1, -9)
        return Rule("tolerance", f"1.0e{power}", "content")
    is_id = isinstance(change.recorded, str) and first.kind.cause != "timestamp" and len(first.swap.old) >= 6
    return Rule("bind" if is_echoed or is_id else "ignore", first.field, "content")


def path_glob(path: str) -> str:
    """A glob for this path, whatever its ids and timestamps."""
    literal = re.sub(r"[*?\[]", r"[\g<0>]", kinds.volatile_values(path)[1])
    return re.sub(r"[\0\s]", "*", literal)


def _is_by_field(one: Variation) -> bool:
    if one.kind == kinds.LAST_DIGITS:
        return _is_number(one.change.recorded)
    return bool(one.field) and not (one.is_echoed and one.change.part != "body")


def _groups(found: Iterable[Variation]) -> Iterator[list[Variation]]:
    """Those that one rule can cover."""
    groups: defaultdict[tuple[Any, ...], list[Variation]] = defaultdict(list)
    for one in found:
        if one.kind == kinds.REWRITTEN:
            continue
        if one.kind == kinds.LAST_DIGITS:
            groups[one.kind, _is_by_field(one)].append(one)
        elif _is_by_field(one):
            groups[one.change.part, one.field].append(one)
        else:
            groups[_surroundings(one), one.swap.form].append(one)
    return iter(groups.values())


def _with_sizes(found: Iterable[Variation]) -> Iterator[tuple[Variation, Variation]]:
    """The size that a tool's result tells of itself, and the noise there that will change it, as by one more digit."""
    for one in found:
        text = one.change.recorded
        may_resize = one.kind in (kinds.PROCESS_ID, kinds.DURATION) or _is_resized(one.swap)
        if may_resize and one.place == "tool-result" and isinstance(text, str) and (span := kinds.size_in(text)):
            size, before = text[slice(*span)], text[: span[0]][-_LONGEST_LABEL:]
            yield Variation(one.change, Swap(size, size, None, before, ""), kinds.SIZE, one.place), one


def rules_for(found: Iterable[Variation], path: str) -> dict[Rule, list[Variation]]:
    """Each rule, and what it covers. Some variations have none. `path` is the request's."""
    result: dict[Rule, list[Variation]] = {}
    for group in _groups(found):
        rule = _field_rule(group, path) if _is_by_field(group[0]) else _text_rule(group)
        if rule:
            kind = next((one.kind for one in group if one.is_known), group[0].kind)
            why = "a value that is new in each run" if kind == kinds.UNKNOWN else kind.name
            if is_echoed := any(one.is_echoed for one in group):
                why += ", which an answer repeats"
            cause = "random-id" if kind == kinds.UNKNOWN and rule.name != "ignore" else kind.cause
            is_precaution = kind == kinds.SIZE or any(one.swap.old == one.swap.new for one in group)
            rule = rule._replace(cause=cause, why=why, is_echoed=is_echoed, is_precaution=is_precaution)
            result.setdefault(rule, []).extend(group)
    for size, cause_of_it in list(_with_sizes(one for group in result.values() for one in group)):
        if rule := _text_rule([size]):
            result.setdefault(rule._replace(why=kinds.SIZE.name, is_precaution=True), []).append(cause_of_it)
    return result
