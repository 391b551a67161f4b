"""The raw requests and answers, packed for the page's script to unpack when one is opened.

Each model call repeats its conversation, so whole bodies would grow with the square of the run. A body is therefore a
list of strings and of [start, end] ranges in an earlier body. Ranges count UTF-16 units, as JavaScript does.
"""

import base64
import json
import re
import zlib
from collections.abc import Hashable
from typing import NamedTuple

from samerun_cassettes.conversation import spelling
from samerun_cassettes.model import Call

# Where a chunk ends depends only on the text near it, so an edit changes few chunks.
_CHUNK = re.compile(r"[^}\n\\.]*(?:\\.?|[}\n.]|$)")
# Base64, most likely an image or a document: nobody reads it, and it does not compress.
_BLOB = re.compile(r"(?<![A-Za-z0-9+/_-])([A-Za-z0-9+/_-]{64})([A-Za-z0-9+/_-]{4000,})")
_SHORTEST_COPY = 24
_MOST_BASES = 64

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
    def __init__(self, most: int) -> None:
        self._most = most  # new characters in one body
        self._zip = zlib.compressobj()
        self._zipped: list[bytes] = []
        self._count = 0
        self._bases: dict[Hashable, _Base] = {}

    def add(self, call: Call, like: Hashable, name: Hashable) -> int:
        """Packs a call under a name, as changes to the request that has the name `like`. Gives its number."""
        base = self._bases.get(like, _Base(-1, []))
        text = _without_blobs(spelling.request_body(call.request))
        longest = sum(map(len, base.chunks)) + self._most
        request = list(filter(None, _CHUNK.findall(text[:longest])))
        pieces, done = _pieces(request, base.chunks, self._most)
        answer = _without_blobs(spelling.response_body(call.response)) if call.response else ""
        messages = "\n".join(map(spelling.message, call.messages))
        entry = {
            "requestHead": spelling.request_head(call.request),
            "base": base.number,
            "pieces": pieces,
            "requestCut": done < len(request) or len(text) > longest,
            "answerHead": spelling.response_head(call),
            "answer": answer[: self._most],
            "messages": messages[: self._most],
            "answerCut": max(len(answer), len(messages)) > self._most,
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


def _without_blobs(text: str) -> str:
    return _BLOB.sub(lambda found: f"{found[1]}…[{len(found[2]):,} more characters are not shown here]", text)
