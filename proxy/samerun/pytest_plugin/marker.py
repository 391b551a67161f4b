"""What a test's marker asks for, and where its cassette lies."""

import hashlib
import os
import re
from pathlib import Path

import pytest

from . import MARKER

_UNSAFE = re.compile(r"[^\w.,=+@\[\]-]", re.ASCII)
_REPLACED_BY_PYTEST_RECORDING = re.compile(r"""[<>?%*:|"'/\\]""")
_LONGEST_NAME = 120


def _as_json(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_json(one) for one in value]
    return {"unsupported": type(value).__name__}  # no option is a mapping, so this is refused under the option's name


def options_of(item: pytest.Item) -> dict[str, object]:
    """A test's own marker adds to those of its class and module. The proxy checks them."""
    given: dict[str, object] = {}
    for mark in reversed(list(item.iter_markers(MARKER))):
        given |= dict(zip(["cassette"], mark.args, strict=False)) | dict(mark.kwargs)
    return {name: _as_json(value) for name, value in given.items()}


def names_several_cassettes(item: pytest.Item) -> bool:
    return any(len(mark.args) > 1 for mark in item.iter_markers(MARKER))


def _file_name(name: str) -> str:
    """Two tests never share a file because of what was replaced or cut."""
    safe = _UNSAFE.sub("-", name)[:_LONGEST_NAME]
    return name if safe == name else f"{safe}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def own_folder(module: Path) -> Path:
    return module.parent / "cassettes" / module.stem


def cassette_paths(item: pytest.Item) -> tuple[Path, Path | None]:
    """Where a recording goes, and the cassette that there is now."""
    here, named = item.path.parent, options_of(item).get("cassette")
    if named and isinstance(named, str):
        candidates = [here / named]
    else:
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        own = _file_name(".".join([*classes, item.name]))
        theirs, function = ".".join([*classes[-1:], item.name]), item.name.partition("[")[0]
        folder = own_folder(item.path)
        candidates = [folder / f"{own}.cassette", folder / f"{own}.yaml"]
        stems = (folder / _REPLACED_BY_PYTEST_RECORDING.sub("-", theirs), folder.parent / theirs, here / function)
        candidates += [Path(f"{stem}{suffix}") for stem in stems for suffix in (".yaml", ".json")]
        candidates += [folder.parent / function, here / function]  # a bare `use_cassette` adds no suffix
    return candidates[0], next(filter(os.path.isfile, candidates), None)
