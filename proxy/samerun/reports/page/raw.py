"""The raw requests and answers, packed for the page's script to unpack when one is opened or searched.

Each model call repeats its conversation, so whole bodies would grow with the square of the run. A body is therefore a
list of strings and of [start, end] ranges in an earlier body. Ranges count UTF-16 units, as JavaScript does.

Every body is sure of its share of the page. One that needs more takes it from a reserve, half of what is left at most.
"""

import base64
import json
import re
import zlib
from collections.abc import Hashable
from typing import NamedTuple

from samerun_cassettes.conversation import spelling
from samerun_cassettes.conversation.steps import Step
from samerun_cassettes.model import Call
from samerun_cassettes.protocols import stdio
from samerun_cassettes.syntax import jsontext

# Where a chunk ends depends only on the text near it, so an edit changes few chunks.
_CHUNK = re.compile(r"[^}\n\\.]*(?:\\.?|[}\n.]|$)")
# Base64, most likely an image or a document: nobody reads it, and it does not compress.
_BLOB = re.compile(r"(?<![A-Za-z0-9+/_-])([A-Za-z0-9+/_-]{64})([A-Za-z0-9+/_-]{4000,})")
_SHORTEST_COPY = 24
_MOST_BASES = 64
_RESERVE = 32_000_000  # characters
_LONGEST = 4_000_000

Piece = str | list[int]


class _Base(NamedTuple):
    number: int
    chunks: list[str]


def _units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def _pieces(chunks: list[str], base: list[str], most: int) -> tuple[list[Piece], int]:
    """The pieces that spell the chunks with at most `most` new characters, and how many chunks they cover."""
    starts, places = [0], dict[str, int]()
    for index, chunk in enumerate(base):
        starts.append(starts[-1] + _units(chunk))
        places.setdefault(chunk, index)
    pieces: list[Piece] = []
    cursor, copying = 0, False
    for done, chunk in enumerate(chunks):
        goes_on = cursor < len(base) and base[cursor] == chunk
        if goes_on and copying and isinstance(last := pieces[-1], list):
            last[1] = starts[cursor := cursor + 1]
        elif copying := len(chunk) >= _SHORTEST_COPY and chunk in places:
            cursor = (cursor if goes_on else places[chunk]) + 1
            pieces.append([starts[cursor - 1], starts[cursor]])
        else:
            pieces.append(chunk[:most])
            most -= len(chunk)
            if most < 0:
                return pieces, done
    return pieces, len(chunks)


class RawBodies:
    def __init__(self, share: int) -> None:
        self._share = share  # new characters in one body
        self._reserve = _RESERVE
        self._zip = zlib.compressobj()
        self._zipped: list[bytes] = []
        self._count = 0
        self._bases: dict[Hashable, _Base] = {}

    def add(self, call: Call, step: Step | None, like: Hashable, name: Hashable) -> int:
        """Packs a call under a name, as changes to the request that has the name `like`. Gives its number."""
        base = self._bases.get(like, _Base(-1, []))
        text = _without_blobs(spelling.request_body(call.request))
        longest = sum(map(len, base.chunks)) + self._room
        request = list(filter(None, _CHUNK.findall(text[:longest])))
        pieces, done = _pieces(request, base.chunks, self._room)
        self._spend(sum(len(piece) for piece in pieces if isinstance(piece, str)))
        answer = _without_blobs(spelling.response_body(call.response)) if call.response else ""
        whole = [_streamed_text(call, step), answer, "\n".join(map(spelling.message, call.messages))]
        said, answer, messages = kept = [self._cut(body) for body in whole]
        entry = {
            "requestHead": spelling.request_head(call.request),
            "base": base.number,
            "pieces": pieces,
            "repeats": bool(step and step.follows),  # what it copies was said before, in the same conversation
            "requestCut": done < len(request) or len(text) > longest,
            "answerHead": spelling.response_head(call),
            "said": said,
            "answer": answer,
            "messages": messages,
            "answerCut": kept != whole,
        }
        self._zipped.append(self._zip.compress(json.dumps(entry, separators=(",", ":")).encode() + b"\n"))
        self._bases.pop(name, None)
        self._bases[name] = _Base(self._count, request[:done])
        if len(self._bases) > _MOST_BASES:
            del self._bases[next(iter(self._bases))]
        self._count += 1
        return self._count - 1

    def finish(self) -> str:
        """JSON lines, one for each call, deflated and in base64."""
        return base64.b64encode(b"".join([*self._zipped, self._zip.flush()])).decode()

    @property
    def _room(self) -> int:
        return min(self._share + self._reserve // 2, _LONGEST)

    def _spend(self, characters: int) -> None:
        self._reserve -= max(characters - self._share, 0)

    def _cut(self, body: str) -> str:
        body = body[: self._room]
        self._spend(len(body))
        return body


def _streamed_text(call: Call, step: Step | None) -> str:
    """A stream's events cut words in two, so a search needs them put together."""
    if step is None or step.kind == "http" or call.response is None:
        return ""
    if step.kind == "command":
        return "".join(str(event.get(name, "")) for event in stdio.events_of(call) for name in stdio.OUTPUTS.values())
    is_whole = not call.messages and jsontext.parse(call.response.body) is not None
    if step.kind == "mcp" or (is_whole and not call.response.body.lstrip().startswith(b"[")):
        return ""
    return "\n".join(line.part.content for line in step.answered if line.part.role == "model")


def _without_blobs(text: str) -> str:
    return _BLOB.sub(lambda found: f"{found[1]}…[{len(found[2]):,} more characters are not shown here]", text)
