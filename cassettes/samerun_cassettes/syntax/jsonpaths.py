"""JSONPath (RFC 9535): finding places in a parsed body, and spelling them."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

Location = tuple[str | int, ...]

REMOVE = object()
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@cache
def compiled(path: str) -> Any:
    """Raises ValueError if `path` is no JSONPath."""
    import jsonpath_rfc9535

    try:
        return jsonpath_rfc9535.compile(path)
    except jsonpath_rfc9535.JSONPathError as error:
        hint = "write it like $.metadata.user_id or $['odd-name']"
        raise ValueError(f"{path!r} is not a JSONPath ({str(error).splitlines()[0]}); {hint}") from error


def find(tree: Any, paths: Iterable[str]) -> dict[Location, Any]:
    import jsonpath_rfc9535

    try:
        return {tuple(node.location): node.value for path in paths for node in compiled(path).find(tree)}
    except jsonpath_rfc9535.JSONPathError:  # only its limit on the depth of `..`
        return {}


def edit(tree: Any, found: dict[Location, Any], change: Callable[[Any], Any]) -> Any:
    """The tree, changed in place at what `find` found. `change` may give REMOVE."""
    # Deepest and last first, so that no edit moves a place that is still to come.
    for location in sorted(found, key=lambda at: (len(at), [(type(part) is int, part) for part in at]), reverse=True):
        new = change(found[location])
        if not location:
            return None if new is REMOVE else new
        parent = tree
        for part in location[:-1]:
            parent = parent[part]
        if new is REMOVE:
            del parent[location[-1]]
        else:
            parent[location[-1]] = new
    return tree


def spell(location: Location) -> str:
    return "$" + "".join(
        f".{part}" if isinstance(part, str) and _IDENTIFIER.fullmatch(part) else f"[{json.dumps(part)}]"
        for part in location
    )
