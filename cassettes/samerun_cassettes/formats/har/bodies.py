"""Gives back the bytes of a body that another tool saved as text, and tells when that tool left some out."""

import re
from contextlib import suppress
from urllib.parse import urlencode

from samerun_cassettes.formats import foreign
from samerun_cassettes.formats.har.attached import Attached
from samerun_cassettes.formats.har.records import CHARSET, Pair, Param, SavedBody, SavedEntry
from samerun_cassettes.model import Call, Headers, header
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import codings

# As HTML, XML or CSS names its own. Python has codecs for host names too, which take quadratic time.
_DECLARED = re.compile(r"""(?:charset|encoding)[= ]["']?(?!punycode|idna)([\w-]+)""", re.IGNORECASE)
# What a browser, or mitmproxy, decodes with when it is given one of these names.
_WIDER = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii"), "cp1252") | dict.fromkeys(("gb2312", "gbk"), "gb18030")
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_UTF8_TO_MITMPROXY = re.compile("json|html|xml|script|css")


def kind_of(body: SavedBody) -> str:
    """The content type that stands beside a body, unless it is a recorder's word for none."""
    kind = foreign.one_line(body.mime_type)
    return kind if "/" in kind and "x-unknown" not in kind and kind != "text/plain" else ""


def bytes_of(saved: SavedBody, headers: Headers, creator: str, attached: Attached) -> bytes:
    text = saved.text or ""
    if not text and (name := saved.file or saved.sha1):
        return attached(name)
    if not text and saved.params:
        return _form(saved.params, header(headers, "content-type") or kind_of(saved))
    if saved.in_base64 or saved.is_hex or ("polly" in creator and header(headers, "content-encoding")):
        # Polly.JS keeps a compressed body as a JSON list of its chunks, in base64 or, before version 6, in hex.
        chunks = jsontext.parse(text.encode(errors="replace"))
        chunks = chunks if isinstance(chunks, list) and all(isinstance(chunk, str) for chunk in chunks) else [text]
        if saved.in_base64:
            return b"".join(map(foreign.from_base64, chunks))
        with suppress(ValueError):
            binary = b"".join(map(bytes.fromhex, chunks))
            if saved.is_hex or codings.decode(headers, [binary])[1] != [binary]:
                return binary
    return _encoded(saved, header(headers, "content-type"), creator)


def _form(params: list[Param], kind: str) -> bytes:
    values = ["" if param.value is None else str(param.value) for param in params]
    if "multipart" not in kind.lower():
        return urlencode([(param.name, value) for param, value in zip(params, values, strict=True)]).encode()
    if not (boundary := _BOUNDARY.search(kind)):
        return b""
    text = ""
    for param, value in zip(params, values, strict=True):
        file = "" if param.file_name is None else f'; filename="{param.file_name}"'
        typed = f"Content-Type: {param.content_type}\r\n" if param.content_type else ""
        text += (
            f'--{boundary[1]}\r\nContent-Disposition: form-data; name="{param.name}"{file}\r\n{typed}\r\n{value}\r\n'
        )
    return f"{text}--{boundary[1]}--\r\n".encode(errors="replace")


def _encoded(saved: SavedBody, kind: str, creator: str) -> bytes:
    """HAR holds text decoded, and the client will decode it again. Of the likely charsets, the size tells which."""
    text, size, named = saved.text or "", saved.size, CHARSET.search(kind)
    by_mitmproxy = creator.startswith("mitmproxy")
    unnamed = "latin-1" if by_mitmproxy and not _UTF8_TO_MITMPROXY.search(kind) else "utf-8"
    likely = [named[1] if named else unnamed]
    if size and not text.isascii():
        likely += [_WIDER.get(likely[0].lower(), "utf-8"), "utf-8"]
        if by_mitmproxy:
            likely.append("utf-8-sig")
        if "json" not in kind and (declared := _DECLARED.search(text, 0, 1024)):
            likely += [declared[1], _WIDER.get(declared[1].lower(), "utf-8")]
    if by_mitmproxy and size and isinstance(saved.compression, int):  # its size is that of the compressed body
        size = int(size) + saved.compression
    first = None
    for charset in dict.fromkeys(likely):
        with suppress(LookupError, UnicodeError):
            data = text.encode(charset, "surrogateescape")
            if len(data) == size:
                return data
            first = data if first is None else first
    return text.encode(errors="surrogateescape") if first is None else first


def _length(pairs: list[Pair] | None) -> int:
    """The size of a body as its headers give it, or -1. That of a compressed body says nothing of the text."""
    said = {pair.name.lower(): str(pair.value).strip() for pair in pairs or []}
    length = said.get("content-length", "")
    return int(length) if length.isdecimal() and len(length) < 16 and "content-encoding" not in said else -1


def lacks_upload(entry: SavedEntry, call: Call, creator: str) -> bool:
    sent, upload, size = entry.request, entry.request.post_data or SavedBody(), len(call.request.body)
    if not size:
        return (sent.body_size or 0) > 0 or _length(sent.headers) > 0 or bool(upload.params)
    if upload.file or upload.sha1:
        return False
    if not upload.text:
        return any(param.file_name and not param.value for param in upload.params or [])
    # Firefox cuts a long body short, and Chrome leaves out the files of a form.
    may_cut = "firefox" in creator or ("webinspector" in creator and "multipart" in kind_of(upload))
    return may_cut and _length(sent.headers) > size


def lacks_answer(entry: SavedEntry, call: Call, creator: str) -> bool:
    if not (call.response and entry.response and foreign.has_body(call.request.method, call.response.status)):
        return False
    content, length = entry.response.content or SavedBody(), _length(entry.response.headers)
    if call.response.body:
        return "firefox" in creator and (content.size or 0) > len(call.response.body) + 3  # a BOM is not in the text
    if content.text is None and (content.size or 0) > 0:
        return True
    if call.end != "complete" or 300 <= call.response.status < 400:  # no browser saves a redirect's body
        return False
    return length > 0 or (length < 0 and content.text is None and content.size == -1)
