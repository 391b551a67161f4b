"""Puts the events of a streamed answer together. Each dialect's events are known by their own shape."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from samerun_cassettes.conversation import blocks
from samerun_cassettes.conversation.loose import count, items, spelled, text, value
from samerun_cassettes.conversation.parts import Kind, Part


@dataclass
class _Growing:
    """A block that has begun: what its opening event held, and the fragments since."""

    kind: Kind
    name: str = ""
    id: str = ""
    opening: Any = None
    fragments: list[str] = field(default_factory=list)

    def part(self) -> Part:
        whole = "".join(self.fragments)
        if self.kind == "call":
            return blocks.tool_call(self.name, whole or self.opening, self.id)
        return Part("model", self.kind, spelled(self.opening) + whole)


class Assembly:
    """The parts of one answer, in the order in which they began. A body that came whole is a single event."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, list[Part] | _Growing] = {}
        self._latest_call: dict[Hashable, str] = {}

    def parts(self) -> list[Part]:
        return blocks.joined(
            part for slot in self._slots.values() for part in (slot if isinstance(slot, list) else [slot.part()])
        )

    def take(self, event: dict[str, Any]) -> None:
        kind = text(event, "type")
        if kind.startswith("response."):
            self._responses(kind, event)
        elif kind.startswith("content_block_") or "contentBlockIndex" in event:
            self._block(event)
        elif message := value(event, "delta.message", of=dict):  # Cohere
            self._delta(0, message, count(event, "index"))
        elif "choices" in event:
            for choice in items(event, "choices"):
                self._add(blocks.of_message(value(choice, "message"), "model"))
                self._delta(count(choice, "index"), value(choice, "delta") or {"content": text(choice, "text")})
        elif "event_type" in event:  # Cohere's first API repeats the whole answer at the end
            if whole := value(event, "response", of=dict):
                self._slots.clear()
                self._whole(whole)
            else:
                self._grow("text", "text", text(event, "text"))
        else:
            self._whole(event)

    def _add(self, parts: list[Part]) -> None:
        if parts:
            self._slots[object()] = parts

    def _grow(self, slot: Hashable, kind: Kind, fragment: str) -> None:
        if fragment and isinstance(growing := self._slots.setdefault(slot, _Growing(kind)), _Growing):
            growing.fragments.append(fragment)

    def _open(self, slot: Hashable, parts: list[Part]) -> None:
        if len(parts) == 1 and (part := parts[0]).kind in ("call", "text", "thinking"):
            self._slots[slot] = _Growing(part.kind, part.name, part.id, part.text or part.arguments)
        elif parts:
            self._slots[slot] = parts

    def _block(self, event: Any) -> None:
        """Anthropic's Messages and Bedrock's Converse."""
        slot = count(event, "index", "contentBlockIndex")
        self._open(slot, blocks.of_content(value(event, "content_block", "start"), "model"))
        self._grow(slot, "text", text(event, "delta.text"))
        self._grow(slot, "thinking", text(event, "delta.thinking", "delta.reasoningContent.text"))
        self._grow(slot, "call", text(event, "delta.partial_json", "delta.toolUse.input"))

    def _responses(self, kind: str, event: Any) -> None:
        slot = count(event, "output_index")
        if output := items(event, "response.output"):
            self._slots = {"all": [part for item in output for part in blocks.of_message(item, "model")]}
        elif kind == "response.output_item.added":
            self._open(slot, blocks.of_message(event.get("item"), "model"))
        elif kind == "response.output_item.done":
            self._slots[slot] = blocks.of_message(event.get("item"), "model")
        elif kind.endswith(".delta") and not kind.endswith("audio.delta"):
            self._grow(slot, "thinking" if "reasoning" in kind else "text", text(event, "delta"))

    def _delta(self, choice: int, delta: Any, index: int = 0) -> None:
        """OpenAI's chat completions, and Cohere's, which has one tool call to an event."""
        thought = text(delta, "reasoning_content", "reasoning", "tool_plan", "content.thinking")
        self._grow((choice, "thinking"), "thinking", thought)
        self._grow((choice, "text"), "text", text(delta, "content", "content.text", "refusal"))
        for part in blocks.of_content(items(delta, "content"), "model"):
            self._grow((choice, part.kind), part.kind, part.text)
        calls = value(delta, "tool_calls", "function_call") or []
        for call in calls if isinstance(calls, list) else [calls]:
            # Some services give every call the index 0, so a new id also begins a new call.
            place = (choice, count(call, "index") or index)
            id = self._latest_call[place] = text(call, "id") or self._latest_call.get(place, "")
            growing = self._slots.setdefault((place, id), _Growing("call", id=id))
            assert isinstance(growing, _Growing)
            growing.name = growing.name or text(call, "function.name", "custom.name", "name")
            growing.fragments.append(spelled(value(call, "function.arguments", "custom.input", "arguments")))

    def _whole(self, event: Any) -> None:
        """A whole answer, or an event of Gemini or Ollama, which has the shape of one."""
        messages = [value(candidate, "content") for candidate in items(event, "candidates")]
        messages += [*items(event, "output"), value(event, "output.message", "message", of=dict)]
        for message in messages:
            self._add(blocks.of_message(message, "model"))
        self._add(blocks.of_content(items(event, "content"), "model"))
        self._add([Part("model", "thinking", text(event, "thinking"))])
        for one in items(event, "results", "generations", "outputs") or [event]:
            words = text(one, "response", "completion", "outputText", "generation", "text")
            self._add(blocks.of_message({"content": words, "tool_calls": items(one, "tool_calls")}, "model"))
