"""What a test's marker asks for, and where its cassette lies."""

import hashlib
import os
import re
from pathlib import Path
from typing import Annotated

import pytest
from msgspec import Meta, Struct

from samerun.pytest_plugin import MARKER
from samerun_cassettes.errors import ConfigError
from samerun_cassettes.matching.order import GRACE
from samerun_cassettes.syntax import schema

_UNSAFE = re.compile(r"[^\w.,=+@\[\]-]", re.ASCII)
_REPLACED_BY_PYTEST_RECORDING = re.compile(r"""[<>?%*:|"'/\\]""")
_LONGEST_NAME = 120


class Options(Struct, frozen=True):
    cassette: str | None = None
    allow_unused: bool = False
    grace: Annotated[float, Meta(ge=0, le=1e9)] = GRACE
    direct_ports: tuple[int, ...] = ()


def options_of(item: pytest.Item) -> Options:
    """A test's own marker adds to those of its class and module."""
    given: dict[str, object] = {}
    try:
        for mark in reversed(list(item.iter_markers(MARKER))):
            if len(mark.args) > 1:
                raise ValueError("it takes one cassette")
            given |= dict(zip(["cassette"], mark.args, strict=False)) | dict(mark.kwargs)
        if isinstance(path := given.get("cassette"), Path):
            given["cassette"] = str(path)
        return schema.convert(given, Options)
    except ValueError as error:
        raise ConfigError(f"bad @pytest.mark.{MARKER}: {error}") from error


def _file_name(name: str) -> str:
    """Two tests never share a file because of what was replaced or cut."""
    safe = _UNSAFE.sub("-", name)[:_LONGEST_NAME]
    return name if safe == name else f"{safe}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def cassette_paths(item: pytest.Item, options: Options) -> tuple[Path, Path | None]:
    """Where a recording goes, and the cassette that there is now."""
    here = item.path.parent
    if options.cassette:
        candidates = [here / options.cassette]
    else:
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        own = _file_name(".".join([*classes, item.name]))
        theirs, function = ".".join([*classes[-1:], item.name]), item.name.partition("[")[0]
        folder = here / "cassettes" / item.path.stem
        candidates = [folder / f"{own}.cassette", folder / f"{own}.yaml"]
        stems = (folder / _REPLACED_BY_PYTEST_RECORDING.sub("-", theirs), folder.parent / theirs, here / function)
        candidates += [Path(f"{stem}{suffix}") for stem in stems for suffix in (".yaml", ".json")]
        candidates += [folder.parent / function, here / function]  # a bare `use_cassette` adds no suffix
    return candidates[0], next(filter(os.path.isfile, candidates), None)
