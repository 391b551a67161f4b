"""Turns what a user wrote into a typed record, or into a message that says where it is wrong."""

import re
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

T = TypeVar("T")

_TYPE_WORDS = {"object": "a mapping", "array": "a list", "str": "text", "int": "a whole number", "null": "nothing"}
_TYPE_WORDS |= {"float": "a number", "bool": "true or false"}


def convert(value: Any, kind: type[T], where: str = "") -> T:
    """Raises ValueError. An unknown key is named with the nearest valid one, and an empty value is a missing one."""
    cleaned = _checked(value, kind, where)
    try:
        return msgspec.convert(cleaned, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        problem = re.sub(
            r"`([a-z |]+)`", _in_words, problem.replace("Object missing required field", "missing the key")
        )
        place = (where + place.rstrip("`").rpartition("$")[2]).lstrip(".")
        problem = problem[0].lower() + problem[1:]
        raise ValueError(f"{place}: {problem}" if place else problem) from error


def _in_words(found: re.Match[str]) -> str:
    return " or ".join(_TYPE_WORDS.get(word, repr(word)) for word in found[1].split(" | "))


def _checked(value: Any, kind: Any, where: str) -> Any:
    options = get_args(kind) if type(None) in get_args(kind) else (kind,)
    kind = options[0]
    if kind is bool and isinstance(value, str):
        return {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value)
    if get_origin(kind) is Literal and isinstance(value, str):
        if value.strip().lower() not in get_args(kind):
            choices = " or ".join(map(repr, get_args(kind)))
            raise ValueError(f"{where.lstrip('.')}: {value!r} is not a choice here; write {choices}")
        return value.strip().lower()
    if get_origin(kind) in (tuple, list) and isinstance(value, list):
        return [_checked(item, get_args(kind)[0], f"{where}[{index}]") for index, item in enumerate(value)]
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(value, dict)):
        return value
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    for key in value:
        if key not in fields:
            from difflib import get_close_matches

            nearest = get_close_matches(str(key).lower(), fields, n=1, cutoff=0)[0]
            place = f" in {where.lstrip('.')}" if where else ""
            raise ValueError(f"unknown key {key!r}{place}; the nearest valid key is {nearest!r}")
    return {
        key: _checked(item, fields[key], f"{where}.{key}")
        for key, item in value.items()
        if item is not None or fields[key] is Any
    }
