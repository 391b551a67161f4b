"""An answer that came under a content coding: stored decoded, and given back coded.

Most clients undo a coding, but boto3 does not, and a checksum or a range is of the coded bytes. No compressor can be
relied on to make those again, so they are kept beside the decoded body, in `Response.coded`.

Invariants:
- The body is the truth. Coded bytes are written to a file, or served, only if they decode to exactly that body. So
  they cannot bring back a credential that was removed from it, or undo an edit.
- Without them the body is coded anew, a piece at a time, and the checksums of the old bytes are left out.
"""

import zlib
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Coded, Headers, Request, Response, header, without
from samerun_cassettes.wire import codings


class Outgoing(NamedTuple):
    """An answer as it goes to the agent."""

    headers: Headers
    pieces: list[list[bytes]]  # what is written for each piece of the decoded body, or for the whole of it


def _names(headers: Headers) -> list[str]:
    return header(headers, "content-encoding").lower().replace(",", " ").split()


def is_offered(request: Request, answer: Headers) -> bool:
    """Whether the request says that its client undoes the answer's codings."""
    accepted = header(request.headers, "accept-encoding").lower().split(",")
    offers = {offer.partition(";")[0].strip() for offer in accepted}
    return "*" in offers or set(_names(answer)) <= offers


def decoded(response: Response, chunks: Sequence[bytes], *, keep: bool) -> tuple[Response, Sequence[bytes]]:
    """The response with these chunks for its body, and the chunks decoded one for one. `keep` keeps the coded bytes."""
    headers, plain = codings.decode(response.headers, chunks)
    if headers is response.headers:
        return replace(response, body=b"".join(chunks)), chunks
    if plain is chunks or not (keep or codings.without_checksums(response.headers) != response.headers):
        coded = Coded()
    else:
        coded = Coded(b"".join(chunks), tuple(map(len, chunks)))
    return replace(response, body=b"".join(plain), coded=coded), plain


def _spell(chunks: Sequence[bytes], body: bytes) -> bool:
    """Whether the chunks together are the body. To join them would take its size in memory once more."""
    starts = list(accumulate(map(len, chunks), initial=0))
    return starts[-1] == len(body) and all(map(body.startswith, chunks, starts))


def _as_it_came(response: Response) -> list[list[bytes]] | None:
    """The coded bytes that go with each piece. None if there are none, or they are not those of this body."""
    coded = response.coded
    if not (coded and coded.data and response.body):
        return None
    ends = accumulate(coded.sizes or [len(coded.data)], initial=0)
    chunks = [coded.data[start:end] for start, end in pairwise(ends)]
    try:
        left, plain = codings.decode(response.headers, chunks)
    except LimitError:
        return None
    if _names(left) or b"".join(chunks) != coded.data or not _spell(plain, response.body):
        return None
    if not response.pieces:
        return [chunks]
    # A chunk that decodes to nothing, such as gzip's head or its checksum, goes with the piece next to it.
    groups: list[list[bytes]] = [[]]
    for chunk, part in zip(chunks, plain, strict=True):
        groups[-1].append(chunk)
        if part:
            groups.append([])
    tail = groups.pop()
    groups[-1] += tail
    return groups if len(groups) == len(response.pieces) else None


def to_store(response: Response) -> Coded | None:
    """What a file may hold of the response's coding."""
    if not (response.coded and response.coded.data):
        return response.coded
    if _as_it_came(response) is None:
        return Coded()
    return response.coded if response.pieces else Coded(response.coded.data)


def _encoder(coding: str) -> tuple[Callable[[bytes], bytes], Callable[[], bytes]] | None:
    """A function that codes a piece so that all of it can be read at once, and one that ends the body."""
    if coding in ("gzip", "x-gzip", "deflate"):
        packer = zlib.compressobj(1, wbits=zlib.MAX_WBITS if coding == "deflate" else zlib.MAX_WBITS | 16)
        return lambda data: packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH), packer.flush
    if coding == "br":
        import brotli

        stream = brotli.Compressor(quality=1)
        return lambda data: stream.process(data) + stream.flush(), stream.finish
    if coding == "zstd":
        import zstandard

        frame = zstandard.ZstdCompressor(1).compressobj()
        return lambda data: frame.compress(data) + frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), frame.flush
    return (bytes, bytes) if coding == "identity" else None


def as_decoded(response: Response, chunks: Sequence[bytes]) -> Outgoing:
    headers = codings.without_checksums(without(response.headers, "content-encoding"))
    return Outgoing(headers, [[chunk] for chunk in chunks])


def outgoing(response: Response, chunks: Sequence[bytes], *, is_whole: bool, may_change: bool = False) -> Outgoing:
    """`chunks` is the decoded body in its pieces.

    With `may_change`, it is coded anew in any case: this can then be asked again with other later chunks, and gives
    the same bytes for the earlier ones.
    """
    names = _names(response.headers)
    if not any(chunks) or set(names) <= {"identity"}:
        return Outgoing(response.headers, [[chunk] for chunk in chunks])
    if not may_change and (pieces := _as_it_came(response)):
        return Outgoing(response.headers, pieces)
    coded = list(chunks)
    for name in names:
        encoder = _encoder(name) if len(names) <= limits.CODINGS else None
        if encoder is None:
            return as_decoded(response, chunks)
        encode, end = encoder
        coded = [chunk and encode(chunk) for chunk in coded]
        if is_whole:
            coded[-1] += end()
    return Outgoing(codings.without_checksums(response.headers), [[chunk] for chunk in coded])
