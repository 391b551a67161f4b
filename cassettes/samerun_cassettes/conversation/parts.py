"""What a conversation is made of, in one form for every provider."""

from typing import Any, Literal

from msgspec import Struct

from samerun_cassettes.syntax import jsontext

Role = Literal["system", "user", "model", "tool"]
Kind = Literal["text", "thinking", "call", "result", "attachment", "error"]


class Part(Struct, frozen=True):
    """One block of a turn. A `call` has `name` and `arguments`; `id` ties a `result` to it, where there is one."""

    role: Role
    kind: Kind
    text: str = ""
    name: str = ""
    id: str = ""
    arguments: Any = None  # parsed JSON, or the text as it came if that does not parse
    failed: bool = False

    @property
    def content(self) -> str:
        """The text, or a call's arguments as JSON."""
        if self.kind != "call":
            return self.text
        return self.arguments if isinstance(self.arguments, str) else jsontext.dump(self.arguments).decode()


class Usage(Struct, frozen=True):
    """Tokens. `input` includes those read from the prompt cache, and `output` those spent on thinking."""

    input: int = 0
    output: int = 0
    cached: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input + other.input, self.output + other.output, self.cached + other.cached)


class Prompt(Struct, frozen=True):
    model: str
    tools: tuple[str, ...]
    parts: tuple[Part, ...]
    goes_on: bool = False  # the provider holds the earlier turns, so every turn here is new


class Reply(Struct, frozen=True):
    parts: tuple[Part, ...] = ()
    stop: str = ""  # in the provider's own word
    usage: Usage | None = None
