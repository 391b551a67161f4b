"""Adds rules to the text of a configuration. What the user wrote stays as it is, comments and all."""

import json
from collections.abc import Sequence

import yaml

from samerun_cassettes import config as configuration
from samerun_cassettes.config import Config
from samerun_cassettes.noise.rules import CHOICES, ByHost, Rule, entries, with_rules
from samerun_cassettes.syntax import yamltext


def _block(keys: Sequence[str], rules: Sequence[Rule]) -> list[str]:
    """The rules under these keys. With no keys they are further items of a list."""
    if not keys:
        return [f"- {rule.spelled}  # {rule.why}" for rule in rules]
    if len(keys) == 1 and len({rule.why for rule in rules}) == 1:
        return [f"{_inline(keys, rules)}  # {rules[0].why}"]
    return [f"{_key(keys[0])}:", *[f"  {line}" for line in _block(keys[1:], rules)]]


def _key(key: str) -> str:
    return key if key.isidentifier() else json.dumps(key)


def _inline(keys: Sequence[str], rules: Sequence[Rule]) -> str:
    if not keys:
        return ", ".join(rule.spelled for rule in rules)
    inner = _inline(keys[1:], rules)
    if len(keys) > 1:
        return f"{_key(keys[0])}: {{{inner}}}"
    return f"{keys[0]}: {inner}" if keys[0] in CHOICES else f"{keys[0]}: [{inner}]"


def _end_of(node: yaml.Node) -> int:
    """Where its last value ends. A block's own mark lies past the comments that belong to what follows."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end_of(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.index)


def _after_line(text: str, at: int, lines: Sequence[str], indent: int) -> str:
    at = text.index("\n", at - 1) + 1
    return text[:at] + "".join(f"{' ' * indent}{line}\n" for line in lines) + text[at:]


def _added(text: str, keys: Sequence[str], rules: Sequence[Rule]) -> str:
    node, column = yaml.compose(text, yaml.SafeLoader), -2
    if node is None:
        return text + "".join(f"{line}\n" for line in _block(keys, rules))
    while keys and isinstance(node, yaml.MappingNode):
        pair = next((pair for pair in node.value if pair[0].value == keys[0]), None)
        if pair is None:
            break
        node, column, keys = pair[1], pair[0].start_mark.column, keys[1:]
    start, end = node.start_mark.index, node.end_mark.index
    if isinstance(node, yaml.ScalarNode):
        if not keys and rules[0].name in CHOICES:
            return f"{text[:start]} {rules[0].spelled}{text[end:]}"
        return _after_line(text[:start] + text[end:], start, _block(keys, rules), column + 2)
    assert isinstance(node, yaml.CollectionNode)
    if not node.flow_style:
        return _after_line(text, _end_of(node), _block(keys, rules), node.start_mark.column)
    at = _end_of(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]) if node.value else end - 1
    text = text[:at] + (", " if node.value else "") + _inline(keys, rules) + text[at:]
    line = text.rfind("\n", 0, start) + 1
    indent = " " * (len(text[line:]) - len(text[line:].lstrip(" ")))
    return text[:line] + "".join(f"{indent}# {rule.name}: {rule.why}\n" for rule in rules) + text[line:]


def _config(text: str) -> Config:
    tree = yamltext.load(text.encode())
    return Config() if tree is None else configuration.parse(tree)


def _rewritten(text: str, by_host: ByHost) -> str:
    """For a file that cannot be edited in place, as with an alias: its comments go to the top."""
    comments = [line.strip() + "\n" for line in text.splitlines() if line.lstrip().startswith("#")]
    return _edited("".join(comments) + yamltext.dump(yamltext.load(text.encode())), by_host)


def _edited(text: str, by_host: ByHost) -> str:
    for glob, entry in entries(by_host).items():
        for name, rules in entry.items():
            text = _added(text, ["hosts", glob, name], rules)
    return text


def with_rules_added(text: str, by_host: ByHost) -> str:
    """`text` is a valid configuration."""
    text = text if not text or text.endswith("\n") else text + "\n"
    try:
        edited = _edited(text, by_host)
        if _config(edited) == with_rules(_config(text), by_host):
            return edited
    except (ValueError, yaml.YAMLError):
        pass
    return _rewritten(text, by_host)
