"""Finds the tools with which a model ran commands or changed files, by the words of their names and arguments."""

import re
from collections.abc import Iterator

from samerun_cassettes.conversation import replies
from samerun_cassettes.conversation.parts import Part
from samerun_cassettes.model import Call, Response

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHELLS = {"bash", "sh", "zsh", "shell", "powershell", "terminal"}
_RUNS = {"run", "exec", "execute"}
_COMMANDS = {"command", "commands", "cmd", "script"}
_CHANGES = {"edit", "editor", "write", "replace", "patch", "insert", "append", "save", "create"}
_CHANGES |= {"delete", "remove", "move", "rename"}
_FILES = {"file", "files", "filename", "filepath", "path", "directory", "folder", "patch", "diff"}


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def _acts(call: Part) -> bool:
    name = _words(call.name)
    arguments = _words(" ".join(call.arguments)) if isinstance(call.arguments, dict) else set()
    runs = name & _SHELLS or (name & _RUNS and (name | arguments) & _COMMANDS)
    return bool(runs or (name & _CHANGES and (name | arguments) & _FILES))


def _answers(call: Call) -> Iterator[Response]:
    if call.response:
        yield call.response
    yield from (Response(200, (), message.data) for message in call.messages if message.sender != "agent")


def acting_tools(call: Call) -> list[str]:
    """The names of those that the answer calls."""
    told = filter(None, map(replies.reply_of, _answers(call)))
    return [part.name for reply in told for part in reply.parts if part.kind == "call" and _acts(part)]
