import ssl
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.intercept.sniffing import Opening, sniff


def hello(host, *protocols):
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    if protocols:
        context.set_alpn_protocols(protocols)
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=host).do_handshake()
    return sent.read()


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (b"GET /a HTTP/1.1\r\nHOST: tool.test:81\r\n\r\n", Opening("http", "tool.test")),
        (b"GET / HTTP/1.1\r\nHost: [::1]:81\r\n\r\n", Opening("http", "::1")),
        (b"POST / HTTP/1.0\r\n\r\nhost: body.test", Opening("http")),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", Opening("http")),
        (b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", Opening("proxy")),
        (b"GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", Opening("proxy")),
        (b"GET key\r\n", Opening("other")),
        (b"\0\0\0\x08\x04\xd2\x16/", Opening("other")),
        (b"SSH-2.0-OpenSSH_9\r\n", Opening("other")),
        (hello("a.test", "h2", "http/1.1"), Opening("http", "a.test")),
        (hello("127.0.0.1", "http/1.1"), Opening("http")),
        (hello("db.test", "postgresql"), Opening("other", "db.test")),
        (hello("db.test"), Opening("tls", "db.test")),
    ],
    ids=lambda value: value.kind if isinstance(value, Opening) else "",
)
def test_first_bytes_give_the_same_answer_however_they_are_cut(seen, expected):
    assert sniff(seen) == expected
    assert {sniff(seen[:size]) for size in range(1, len(seen))} <= {None, expected}


@given(st.binary())
def test_any_record_that_is_whole_is_decided(content):
    assert sniff(b"\x16\x03\x01" + len(content).to_bytes(2) + content) is not None
