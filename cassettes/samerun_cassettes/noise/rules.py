"""A rule that samerun proposes: how it is spelled, and the configuration that has it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, get_args

from msgspec.structs import replace

from samerun_cassettes import config as configuration
from samerun_cassettes.config import Config, Rules
from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.noise.kinds import VOLATILE

ListName = Literal[
    "ignore", "mask", "ignore_query", "ignore_headers", "bind", "bind_text", "unordered", "unordered_text"
]
ChoiceName = Literal["order", "as", "skip", "optional", "answer", "tolerance"]
CHOICES = get_args(ChoiceName)


class Rule(NamedTuple):
    """One item of a list in an entry of `hosts`, or one of its choices."""

    name: ListName | ChoiceName
    value: str
    cause: Cause
    path: str = ""  # a glob, for a rule that is too wide to give to all of a host
    why: str = ""  # its comment, which holds no recorded value
    is_echoed: bool = False  # whether it binds a value that an answer repeats
    is_precaution: bool = False  # whether it is for a value that has yet to differ

    @property
    def data(self) -> Any:
        if self.name == "tolerance":
            return float(self.value)
        if self.name == "answer":
            return {"status": int(self.value)}
        return True if self.name in ("skip", "optional") else self.value

    @property
    def spelled(self) -> str:
        """The value in YAML."""
        if self.name == "answer":
            return f"{{status: {self.value}}}"
        if self.name in ("skip", "optional", "tolerance", "order"):
            return self.value
        return "'" + self.value.replace("'", "''") + "'" if self.value.isprintable() else json.dumps(self.value)


ByHost = Mapping[str, Iterable[Rule]]


def _position(rule: Rule) -> tuple[int, bool, str]:
    """Masks apply in turn, so one for a whole timestamp has to come before one for its date."""
    order = list(VOLATILE)
    return order.index(rule.value) if rule.value in order else -1, not rule.value.startswith("(?<="), rule.name


def entries(by_host: ByHost) -> dict[str, dict[str, list[Rule]]]:
    """The rules by their glob and their name, each once. A choice has one rule: of tolerances, the widest."""
    result: dict[str, dict[str, list[Rule]]] = {}
    for host, rules in by_host.items():
        for rule in sorted(rules, key=_position):
            same = result.setdefault(host + rule.path, {}).setdefault(rule.name, [])
            if rule.name == "tolerance":
                same[:] = [max([*same, rule], key=lambda one: one.data)]
            elif rule.name in CHOICES:
                same[:] = same or [rule]
            elif all(one.value != rule.value for one in same):
                same.append(rule)
    return result


def spell_rules(by_host: ByHost) -> str:
    """The rules as samerun.yaml spells them."""
    lines = ["hosts:"]
    for glob, entry in entries(by_host).items():
        lines.append(f"  {json.dumps(glob)}:")
        for name, rules in entry.items():
            values = ", ".join(rule.spelled for rule in rules)
            lines.append(f"    {name}: {values}" if name in CHOICES else f"    {name}: [{values}]")
    return "\n".join(lines)


def with_rules(config: Config, by_host: ByHost) -> Config:
    """The configuration as it would be with the rules pasted in."""
    tree = {
        glob: {
            name: rules[0].data if name in CHOICES else [rule.data for rule in rules] for name, rules in entry.items()
        }
        for glob, entry in entries(by_host).items()
    }
    pasted = configuration.parse({"hosts": tree}).hosts
    hosts = {glob: config.hosts.get(glob, Rules()).then(rules) for glob, rules in pasted.items()}
    return replace(config, hosts=config.hosts | hosts)
