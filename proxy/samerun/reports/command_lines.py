"""Spells the commands that samerun suggests, so that each runs as it is pasted.

A suggested command has every option of the running one that it also takes, as that was typed. Every word is quoted.
A credential is never printed: a variable of the shell stands for it.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

import click

_GIVEN = "samerun.given"
_OUTPUTS = ("--output", "--keep-workspace")  # these have been written, or mean something else to another run
_WHERE_RULES_GO = re.compile(r"(?<=add this to )samerun\.yaml|(?<=add it to )samerun\.yaml")
_NAMED = re.compile(r"([\w-]+(?:=|: *))?((?:Bearer |Basic )?)(.*)", re.DOTALL)


class _Given(NamedTuple):
    command: click.Command
    arguments: list[str]


def remember(root: click.Context, command: click.Command, arguments: Sequence[str]) -> None:
    """Notes how samerun was called. Under pytest it never is, and then no option is added."""
    root.meta[_GIVEN] = _Given(command, list(arguments))


class _GivenOption(NamedTuple):
    flag: str  # its long name
    value: str | None
    metavar: str | None  # which tells `replay --before COMMAND` from `ls --before TIME`


def _given_options(root: click.Context) -> Iterator[_GivenOption]:
    command, words = root.meta[_GIVEN].command, list(root.meta[_GIVEN].arguments)
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    values, _, order = command.make_parser(click.Context(command)).parse_args(words)
    for option in dict.fromkeys(one for one in order if isinstance(one, click.Option)):
        value = values[option.name]
        if option.is_flag:
            yield _GivenOption(option.secondary_opts[0] if value is False else option.opts[-1], None, None)
        else:
            for one in value if option.multiple else [value]:
                yield _GivenOption(option.opts[-1], one, option.metavar)


def _root() -> click.Context | None:
    context = click.get_current_context(silent=True)
    return context.find_root() if context and _GIVEN in context.meta else None


def _carried(name: str, own: Sequence[str]) -> Iterator[str]:
    """The given options that the command `name` takes too, unless one of its `own` replaces them."""
    root = _root()
    if not (root and isinstance(root.command, click.Group) and (target := root.command.get_command(root, name))):
        return
    takes = {flag: option for option in target.params for flag in (*option.opts, *option.secondary_opts)}
    for flag, value, metavar in _given_options(root):
        if flag not in takes or takes[flag].metavar != metavar or flag in _OUTPUTS:
            continue
        if flag == "--report" and name != root.invoked_subcommand:  # which would replace it with another kind
            continue
        if flag not in own or (takes[flag].multiple and (flag, value or "") not in pairwise(own)):
            yield from (flag,) if value is None else (flag, value)


def config_file() -> str:
    """The file in which a suggested rule belongs."""
    root = _root()
    given = [one.value for one in _given_options(root) if one.flag == "--config"] if root else []
    return given[0] if given and given[0] else "samerun.yaml"


def with_config_file(advice: str) -> str:
    """Advice is worded where `--config` is not known, so it says to add a rule to samerun.yaml."""
    return _WHERE_RULES_GO.sub(lambda found: config_file(), advice, count=1)


def _program() -> list[str]:
    """`samerun`, unless the PATH has none or another one, as when an environment is not activated."""
    import shutil  # late: every command loads this file before it starts an agent

    started = sys.argv[0]
    if started.endswith(os.path.join("samerun", "__main__.py")):
        return [sys.executable, "-m", "samerun"]
    on_path = shutil.which("samerun")
    if os.path.basename(started) != "samerun" or (on_path and os.path.realpath(on_path) == os.path.realpath(started)):
        return ["samerun"]
    return [started]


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

    scrubber, spelled = Scrubber(Config()), [*map(_quoted, [*_program(), name, *arguments])]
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
