from typing import get_args

import pytest

from samerun_cassettes import protocols
from samerun_cassettes.model import Call, Protocol, Request, Response

URL = "https://api.test/a.B/C"


def test_every_protocol_has_its_traits():
    assert set(protocols.TRAITS) == set(get_args(Protocol))


@pytest.mark.parametrize(
    ("url", "headers", "status", "asked", "spoken"),
    [
        (URL, {}, 200, "http", "http"),
        (URL, {"Content-Type": "application/grpc+proto"}, 200, "grpc", "grpc"),
        (URL, {"Content-Type": "application/grpc"}, None, "grpc", "grpc"),
        (URL, {"Content-Type": "application/grpc-web+proto"}, 200, "http", "http"),
        (URL, {"Upgrade": "websocket"}, 101, "websocket", "websocket"),
        (URL, {"Upgrade": "websocket"}, 403, "websocket", "http"),
        ("WSS://api.test/", {}, None, "websocket", "http"),
        (URL, {}, 101, "http", "websocket"),
    ],
)
def test_a_request_asks_for_a_protocol_and_the_answer_settles_it(url, headers, status, asked, spoken):
    call = Call(Request("GET", url, tuple(headers.items())), Response(status) if status else None)
    assert (call.request.protocol, call.protocol) == (asked, spoken)
