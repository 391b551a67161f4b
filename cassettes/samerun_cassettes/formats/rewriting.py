"""Replaces a cassette with a new version of itself, in its own format."""

import io
import stat
from contextlib import suppress
from pathlib import Path

from yaml import YAMLError

from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError, reason
from samerun_cassettes.formats import atomic, editable, files, lines, splicing
from samerun_cassettes.model import Cassette
from samerun_cassettes.privacy.credentials import exportable
from samerun_cassettes.syntax import yamltext


def why_not(path: Path) -> str:
    """Empty if samerun can write the format that the file has."""
    try:
        data = path.read_bytes()
    except OSError as error:
        return f"it cannot be read: {reason(error)}"
    if data.startswith(files.AGE_MAGIC):
        return "it is encrypted, and would be written in clear"
    if files.is_native(path):
        is_own = data.startswith(lines.MAGIC)
    else:
        is_own = path.suffix.lower() == ".har" or _is_own_yaml(data)
    return "" if is_own else "samerun does not write its format"


def _is_own_yaml(data: bytes) -> bool:
    try:
        tree = yamltext.load(data)
    except ValueError:
        return False
    return isinstance(tree, dict) and "samerun" in tree


def _meaning(data: bytes, config: Config) -> object:
    cassette = exportable(files.load(io.BytesIO(data), "run.yaml", None), config)
    return cassette.run, list(cassette.calls), cassette.outcome


def _spliced(path: Path, old: Cassette, new: Cassette, config: Config) -> bytes | None:
    data = path.read_bytes()
    with suppress(ValueError, CassetteError, YAMLError):
        text = splicing.spliced(data.decode("utf-8-sig").replace("\r\n", "\n"), exportable(old, config), new)
        if text is not None:
            data = (text.replace("\n", "\r\n") if b"\r\n" in data else text).encode()
            if _meaning(data, config) == _meaning(editable.dump(new), config):
                return data
    return None


def rewrite(path: Path, old: Cassette, new: Cassette, config: Config) -> None:
    """`old` is what the file holds. The file keeps its mode, since it may be in a repository."""
    new = exportable(new, config)
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
        if path.suffix.lower() in (".yaml", ".yml") and (data := _spliced(path, old, new, config)):
            with atomic.replacing(path) as file:
                file.write(data)
        else:
            files.write(path, new, config)
        path.chmod(mode)
    except OSError as error:
        raise CassetteError(f"cannot write {path}: {reason(error)}") from error
