"""Spells the commands that samerun suggests, so that each runs as it is pasted.

A suggested command has every option of the running one that it also takes, as that was typed. Every word is quoted.
A credential is never printed: a variable of the shell stands for it.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import click

_GIVEN = "samerun.given"
_OUTPUTS = ("--report", "--output", "--keep-workspace")  # another command would write something else there
_NAMED = re.compile(r"([\w-]+(?:=|: *))?((?:Bearer |Basic )?)(.*)", re.DOTALL)


class _Given(NamedTuple):
    command: click.Command
    arguments: list[str]


def remember(root: click.Context, command: click.Command, arguments: Sequence[str]) -> None:
    """Notes how samerun was called. Under pytest it never is, and then no option is added."""
    root.meta[_GIVEN] = _Given(command, list(arguments))


def _given_options(root: click.Context) -> Iterator[tuple[str, str | None]]:
    """Each option by its long name, with its value if it takes one."""
    command, words = root.meta[_GIVEN].command, list(root.meta[_GIVEN].arguments)
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    values, _, order = command.make_parser(click.Context(command)).parse_args(words)
    for option in dict.fromkeys(one for one in order if isinstance(one, click.Option)):
        value = values[option.name]
        if option.is_flag:
            yield (option.secondary_opts[0] if value is False else option.opts[-1]), None
        else:
            yield from ((option.opts[-1], one) for one in (value if option.multiple else [value]))


def _root() -> click.Context | None:
    context = click.get_current_context(silent=True)
    return context.find_root() if context and _GIVEN in context.meta else None


def _carried(name: str, own: Sequence[str]) -> Iterator[str]:
    """The given options that the command `name` takes too, unless one of its `own` replaces them."""
    root = _root()
    if not (root and isinstance(root.command, click.Group) and (target := root.command.get_command(root, name))):
        return
    takes = {flag: option for option in target.params for flag in (*option.opts, *option.secondary_opts)}
    for flag, value in _given_options(root):
        if flag not in takes or (flag in _OUTPUTS and name != root.invoked_subcommand):
            continue
        if takes[flag].multiple or flag not in own:
            yield from (flag,) if value is None else (flag, value)


def config_file() -> str:
    """The file in which a suggested rule belongs."""
    root = _root()
    return (root and dict(_given_options(root)).get("--config")) or "samerun.yaml"


def _quoted(word: str) -> str:
    """A report escapes control characters, so a word that has one is written as the shell escapes it."""
    if word.replace("\n", "").isprintable():
        return shlex.quote(word)
    plain = re.sub(rb"[^\w ./=:,@-]", lambda found: b"\\%03o" % found[0][0], os.fsencode(word))
    return f"$'{plain.decode()}'"


def _by_variable(word: str, position: int) -> str:
    """The variable that has the credential. If none has, one that the shell will ask for."""
    name, scheme, value = (_NAMED.findall(word))[0]
    for variable, held in os.environ.items():
        if value and held in (value, scheme + value) and variable.isascii() and variable.isidentifier():
            before = word.removesuffix(held)
            return f'{_quoted(before) if before else ""}"${variable}"'
    variable = re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") or str(position)
    return f'{_quoted(name) if name else ""}"${{SECRET_{variable}:?}}"'


def line(name: str, *arguments: str, agent: Sequence[str] = ()) -> str:
    """`samerun NAME`, with these arguments, the options that were given, and the agent's command."""
    from samerun_cassettes.config import Config
    from samerun_cassettes.privacy.credentials import Scrubber

    scrubber, spelled = Scrubber(Config()), ["samerun", name, *map(_quoted, arguments)]
    given = [*_carried(name, arguments), *(["--", *agent] if agent else [])]
    for before, word in zip(["", *given], given, strict=False):
        text = word.encode(errors="replace").decode()
        if before == "--trigger-header" or scrubber.text(text) != text:  # any header may be a service's own key
            spelled.append(_by_variable(word, len(spelled)))
        else:
            spelled.append(_quoted(word))
    return " ".join(spelled)


def as_argument(path: str) -> str:
    """So that a file's name is not taken for an option."""
    return f"./{path}" if path.startswith("-") else path


def to_ask_doctor(agent: Sequence[str]) -> str:
    return f"to find out why, run: {line('doctor', agent=agent)}"


def to_convert(path: str, ending: str) -> str:
    """Writes a copy in the working folder, under a name that no file has."""
    stem = os.path.basename(path).partition(".")[0]
    names = (f"{stem}{f'-{number}' if number > 1 else ''}{ending}" for number in count(1))
    return line("convert", as_argument(path), as_argument(next(one for one in names if not os.path.lexists(one))))
