import gzip

import brotli
import pytest
import zstandard

from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError
from samerun_cassettes.wire import codings

CODINGS = {"gzip": gzip.compress, "br": lambda data: brotli.compress(data, quality=1), "zstd": zstandard.compress}


@pytest.mark.parametrize(("coding", "encode"), CODINGS.items())
def test_a_body_decodes_the_same_a_byte_at_a_time(coding, encode):
    encoded = encode(b"some words, " * 20)
    headers, chunks = codings.decode((("Content-Encoding", coding),), [bytes([byte]) for byte in encoded])
    assert (headers, len(chunks), b"".join(chunks)) == ((), len(encoded), b"some words, " * 20)


def test_every_member_of_a_gzip_body_is_read():
    assert codings.decode((("content-encoding", "gzip"),), [gzip.compress(b"a") + gzip.compress(b"b")])[1] == [b"ab"]


@pytest.mark.parametrize(("coding", "encode"), CODINGS.items())
def test_a_body_that_expands_past_the_limit_is_refused(monkeypatch, coding, encode):
    monkeypatch.setattr(limits, "BODY", 100_000)
    with pytest.raises(LimitError):
        codings.decode((("content-encoding", coding),), [encode(bytes(1_000_000))])


@pytest.mark.parametrize("coding", [*CODINGS, "deflate", "aws-chunked"])
@pytest.mark.parametrize("text", [b'{"already": "decoded"}', b"x"])
def test_saved_text_that_says_it_is_compressed_is_taken_as_it_is(coding, text):
    assert codings.decode_saved((("content-encoding", coding),), text) == ((), text)
