"""Content codings, undone piece by piece and within the body limit."""

import zlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.defaults import providers
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Headers, Piece, Request, Response, header, without

Decoder = Callable[[bytes], bytes]

# No coding expands so little input to more than a few times the body limit, so a bomb is stopped between two bites.
_BITE = {"br": 64, "zstd": 1024}


def _zlib(coding: str, start: bytes) -> Decoder:
    # Servers send `deflate` both with zlib's header and bare.
    bare = coding == "deflate" and (start[0] & 0x0F != 8 or int.from_bytes(start[:2]) % 31 != 0)
    bits = -zlib.MAX_WBITS if bare else zlib.MAX_WBITS | 32
    member = zlib.decompressobj(bits)

    def decode(data: bytes) -> bytes:
        nonlocal member
        plain = []
        while data:
            if member.eof:
                member = zlib.decompressobj(bits)
            plain.append(member.decompress(data))
            data = member.unused_data
        return b"".join(plain)

    return decode


def _decoder(coding: str, start: bytes) -> tuple[Decoder, type[Exception]]:
    if coding in ("gzip", "x-gzip", "deflate"):
        return _zlib(coding, start), zlib.error
    if coding == "br":
        import brotli

        return brotli.Decompressor().process, brotli.error
    if coding == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress, zstandard.ZstdError
    raise ValueError(f"unknown coding {coding}")


def _undo(coding: str, chunks: Sequence[bytes], limit: int) -> list[bytes]:
    decoder, failure = _decoder(coding, b"".join([chunk[:2] for chunk in chunks]))
    bite, total, result = _BITE.get(coding, 1 << 12), 0, []
    for chunk in chunks:
        parts = []
        for start in range(0, len(chunk), bite):
            try:
                parts.append(decoder(chunk[start : start + bite]))
            except failure as error:
                raise ValueError(f"not {coding}") from error
            total += len(parts[-1])
            if total > limit:
                raise LimitError(f"a {coding} body expands past the limit of {limit // limits.MIB} MiB")
        result.append(b"".join(parts))
    return result


def without_checksums(headers: Headers) -> Headers:
    """For a body that is no longer the bytes that were sent, which a client would otherwise take for damaged."""
    return tuple([pair for pair in headers if not pair[0].lower().startswith(providers.BODY_CHECKSUMS)])


def decode(headers: Headers, chunks: Sequence[bytes], limit: int | None = None) -> tuple[Headers, Sequence[bytes]]:
    """The chunks decoded, one for one, and the headers without the coding. Both as given if they do not decode."""
    label = header(headers, "content-encoding")
    if not label:
        return headers, chunks
    plain, names = chunks, label.lower().replace(",", " ").split()
    if len(names) > limits.CODINGS:
        return headers, chunks
    try:
        for coding in reversed(names):
            if coding != "identity" and any(plain):
                plain = _undo(coding, plain, limit or limits.BODY)
    except ValueError:
        return headers, chunks
    if any(chunks) and not any(plain):
        return headers, chunks
    return without(headers if plain is chunks else without_checksums(headers), "content-encoding"), plain


def decode_saved(headers: Headers, body: bytes) -> tuple[Headers, bytes]:
    """As `decode`, for a file's body: other tools save text decoded and keep the header that says it is not."""
    headers, (body,) = decode(headers, [body])
    if header(headers, "content-encoding") and is_text(body):
        headers = without(headers, "content-encoding")
    return headers, body


def decode_request(request: Request) -> Request:
    headers, (body,) = decode(request.headers, [request.body])
    return request if headers is request.headers else replace(request, headers=headers, body=body)


def chunks_of(response: Response) -> list[bytes]:
    """The body in its recorded pieces."""
    if not response.pieces:
        return [response.body]
    chunks, start = [], 0
    for piece in response.pieces:
        chunks.append(response.body[start : start + piece.size])
        start += piece.size
    return chunks


def pieces_of(times: Sequence[float], chunks: Sequence[bytes]) -> tuple[Piece, ...]:
    return tuple([Piece(at, len(chunk)) for at, chunk in zip(times, chunks, strict=True) if chunk])


def as_text(data: bytes) -> str | None:
    """The data as text, or None if it is not UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def is_text(data: bytes) -> bool:
    return as_text(data) is not None
