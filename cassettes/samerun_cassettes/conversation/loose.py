"""Reads parsed JSON that may have any shape: what is absent, or of another type, is empty.

A path is keys joined by dots. Of several paths, the first that holds something wins.
"""

from typing import Any

from samerun_cassettes.syntax import jsontext


def value(tree: Any, *paths: str, of: type = object) -> Any:
    for path in paths:
        node = tree
        for key in path.split("."):
            node = node.get(key) if type(node) is dict else None
        if node is not None and node != "" and isinstance(node, of):
            return node
    return None


def text(tree: Any, *paths: str) -> str:
    return value(tree, *paths, of=str) or ""


def items(tree: Any, *paths: str) -> list[Any]:
    return value(tree, *paths, of=list) or []


def count(tree: Any, *paths: str) -> int:
    number: int = value(tree, *paths, of=int) or 0
    return int(number) if 0 <= number < 1 << 63 else 0


def spelled(node: Any) -> str:
    """A string as it is, nothing for null, and any other value as JSON."""
    if node is None or isinstance(node, str):
        return node or ""
    return jsontext.dump(node).decode()
