"""Where a fork leaves its parent, and what it changes there."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching.keys import Key, keys_of
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Call, Cassette, Request
from samerun_cassettes.syntax import jsonpaths, jsontext
from samerun_cassettes.wire import events


class Setting(NamedTuple):
    path: str
    value: Any

    @classmethod
    def parse(cls, text: str) -> "Setting":
        """Reads PATH=JSON, where either side may have `=` in it. Raises ValueError."""
        for at in [at for at, character in enumerate(text) if character == "="]:
            wrapped = jsontext.parse(f"[{text[at + 1 :]}]".encode(errors="replace"))
            if wrapped and len(wrapped) == 1:
                with suppress(ValueError):
                    jsonpaths.compiled(text[:at].strip())
                    return cls(text[:at].strip(), wrapped[0])
        raise ValueError(f"""{text!r} is not PATH=JSON; write it like '$.area=2050' or '$.model="other"'""")

    def applies_to(self, body: bytes) -> bool:
        return (tree := jsontext.parse(body)) is not None and bool(jsonpaths.find(tree, [self.path]))


def _changed(body: bytes, settings: Sequence[Setting]) -> bytes:
    for path, value in settings:
        tree = jsontext.parse(body)
        if tree is not None and (found := jsonpaths.find(tree, [path])):
            body = jsontext.dump(jsonpaths.edit(tree, found, lambda _, value=value: value))  # type: ignore[misc]
    return body


def _with_answer(call: Call, step: int, settings: Sequence[Setting], source: str) -> Call:
    for setting in settings:
        if not (call.response and any(map(setting.applies_to, events.payloads(call.response)))):
            raise SamerunError(
                f"the answer at step {step} has no {setting.path}; see what it has",
                suggests=("show", source, "--step", str(step)),
            )
    assert call.response
    return replace(
        call, response=events.rewrite(call.response, lambda bodies: [_changed(one, settings) for one in bodies])
    )


class Branch:
    """`trunk` is what gets replayed: the steps before the fork, and the fork's own if its answer is changed.

    After those `kept` steps it carries the parent's other shared calls, which the agent may need before the fork.
    """

    def __init__(self, parent: Cassette, step: int, answer: Sequence[Setting], requests: Sequence[Setting]) -> None:
        if parent.run.tier == "shape":
            raise SamerunError("a shape holds filler, which is not sent to any service; fork a full cassette")
        if step > len(parent.calls) + (not answer):
            raise SamerunError(f"there is no step {step}: the run has {len(parent.calls)}")
        calls = CallList(parent.calls[number] for number in range(step - 1))
        if answer:
            calls.append(_with_answer(parent.calls[step - 1], step, answer, parent.source))
        self.kept = len(calls)
        for number in range(step, len(parent.calls)):
            if (call := parent.calls[number]).shared:
                calls.append(call)
        for setting in requests:
            if not any(setting.applies_to(call.request.body) for call in parent.calls):
                raise SamerunError(f"no request in the run has {setting.path}")
        self.parent, self.step, self.trunk = parent, step, replace(parent, calls=calls)
        self._requests = requests

    def alongside(self, config: Config) -> set[tuple[str, str | None]]:
        """The host and hash of each later call that overlapped the trunk, and so may come before the trunk is done."""
        spans, kept = timeline(self.parent.calls, config.for_run(self.parent.run)), self.kept
        end = max((span.end for span in spans[:kept] if span.ordered and span.finish), default=0)
        later = zip(keys_of(self.parent, config)[kept:], spans[kept:], strict=True)
        return {(key.host, key.hash) for key, span in later if span.start < end and not span.shared}

    def shared_step(self, config: Config) -> Key | None:
        """The fork's own step, if it is shared: it has no place in the order, so only asking for it reaches it."""
        if self.step <= len(self.parent.calls) and self.parent.calls[self.step - 1].shared:
            return keys_of(self.parent, config)[self.step - 1]
        return None

    def changed_body(self, request: Request) -> bytes | None:
        """The body to send in place of this live request's, if a setting applies to it."""
        body = _changed(request.body, self._requests)
        return None if body is request.body else body
