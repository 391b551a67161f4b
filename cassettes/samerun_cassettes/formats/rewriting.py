"""Replaces a cassette with a new version of itself, in its own format."""

from pathlib import Path

from samerun_cassettes.config import Config
from samerun_cassettes.errors import reason
from samerun_cassettes.formats import files, lines
from samerun_cassettes.model import Cassette
from samerun_cassettes.syntax import yamltext

_CONVERT = "make a cassette of it with `samerun convert`"


def why_not(path: Path) -> str:
    """Empty if samerun can write the format that the file has."""
    try:
        data = path.read_bytes()
    except OSError as error:
        return f"it cannot be read: {reason(error)}"
    if data.startswith(files.AGE_MAGIC):
        return f"it is encrypted, and would be written in clear; {_CONVERT}"
    if files.is_native(path):
        is_own = data.startswith(lines.MAGIC)
    else:
        is_own = path.suffix.lower() == ".har" or _is_own_yaml(data)
    return "" if is_own else f"samerun does not write its format; {_CONVERT}"


def _is_own_yaml(data: bytes) -> bool:
    try:
        tree = yamltext.load(data)
    except ValueError:
        return False
    return isinstance(tree, dict) and "samerun" in tree


def rewrite(path: Path, old: Cassette, new: Cassette, config: Config) -> None:
    """`old` is what the file holds."""
    files.write(path, new, config)
