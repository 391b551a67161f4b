"""Finds what is new in a prompt, since every model call sends its whole conversation again.

A run may interleave conversations, trim one, or rewrite its system prompt. So a prompt is compared with the earlier
call that shares the most parts with it, and not with the last call or by a common start.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from samerun_cassettes.conversation.parts import Part
from samerun_cassettes.diff import differences
from samerun_cassettes.syntax import jsontext

_MOST_CONVERSATIONS = 32
_SMALL_EDIT = 160  # with its context; an excerpt this short holds the whole change


class News(NamedTuple):
    parts: list[Part]
    follows: int | None  # the step that the other parts were in
    kept: int
    dropped: int  # parts of that step and its answer which this prompt leaves out
    edited: bool = False  # whether the system prompt differs from that step's


class _Conversation(NamedTuple):
    step: int
    asked: Counter[int]
    said: Counter[int]  # what was asked, and the answer
    system: list[Part]


def _mark(part: Part) -> int:
    # No ids: some SDKs make up their own when they send a turn back.
    content = jsontext.dump(part.arguments, sort=True) if part.kind == "call" else part.text.strip()
    return hash((part.role, part.kind, part.name, content))


class History:
    def __init__(self) -> None:
        self._open: list[_Conversation] = []  # the latest first

    def add(self, step: int, prompt: Sequence[Part], reply: Sequence[Part]) -> News:
        # Thinking is sent back whole, in part or not at all, and was shown when it came.
        parts = [part for part in prompt if part.kind != "thinking" and (part.kind != "text" or part.text.strip())]
        marks = [_mark(part) for part in parts]
        asked = Counter(marks)
        answered = Counter(_mark(part) for part in reply if part.kind not in ("thinking", "error"))
        shared, before = max(
            (((asked & one.said).total(), one) for one in self._open), key=lambda pair: pair[0], default=(0, None)
        )
        if before and not before.asked - asked:
            self._open.remove(before)
        system = [part for part in parts if part.role == "system"]
        self._open = [_Conversation(step, asked, asked + answered, system), *self._open[: _MOST_CONVERSATIONS - 1]]
        if before is None or not shared:
            return News(parts, None, 0, 0)
        if asked == before.asked:
            return News([], before.step, len(parts), 0)
        # What follows the model's latest turn is new, even if a trimmed turn had the same words.
        latest = before.said - before.asked
        turn = max((index for index, part in enumerate(parts) if part.role == "model"), default=None)
        fresh = turn + 1 if turn is not None and marks[turn] in latest else len(parts)
        # A prompt with none of the model's turns begins again, unless it is the earlier one with more added.
        begins = turn is None and bool(before.asked - asked)
        if begins:
            fresh = next((index for index, part in enumerate(parts) if part.role != "system"), fresh)
        left, new = before.said.copy(), []
        for index, (part, mark) in enumerate(zip(parts, marks, strict=True)):
            if left[mark] > 0 and index < fresh:
                left[mark] -= 1
            else:
                new.append(part)
        # A system prompt that tells the time would else be shown whole at every step, with its change out of sight.
        edited = False
        for old, now in zip(before.system, system, strict=False):
            if now in new and left[_mark(old)]:
                if len(excerpt := differences.of_texts("", old.text, now.text).replayed) <= _SMALL_EDIT:
                    new[new.index(now)] = replace(now, text=excerpt)
                left[_mark(old)] -= 1
                edited = True
        return News(new, before.step, len(parts) - len(new), 0 if begins else left.total(), edited)
