"""Answers under a content coding."""

import gzip
import json
import random
import time
import zlib

import brotli
import pytest
import zstandard
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Coded, Piece, Response
from samerun_cassettes.shape.runs import shaped
from samerun_cassettes.wire import coded, codings
from tests.harness.calls import call, request, run

URL = "https://tool.test/"
TEXT = "Schadenfläche 2050 cm². ".encode() * 50
GZIP = (("content-encoding", "gzip"),)
CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", brotli.compress),
    ("zstd", zstandard.compress),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data))),
    ("identity", bytes),
]


def raw(proxy, **options):
    with proxy.client().stream("GET", URL, **options) as answer:
        return answer.headers.raw, list(answer.iter_raw())


def gzipped(body, *headers):
    return Call(request(URL), coded.decoded(Response(200, (*GZIP, *headers)), [gzip.compress(body)], keep=True)[0])


@pytest.mark.parametrize(("coding", "encode"), CODINGS)
def test_a_coded_answer_is_stored_decoded_and_replays_as_it_came(proxies, services, coding, encode):
    encoded = encode(TEXT)
    services.routes["/"] = lambda handler: handler.reply(
        encoded, headers=[("Content-Encoding", coding), ("content-md5", "abc")]
    )
    assert b"".join(proxies.both(raw)[1]) == encoded
    assert files.read(proxies.path, None).calls[0].response.body == TEXT


@pytest.mark.parametrize("coding", dict(CODINGS))
def test_a_body_that_is_coded_anew_can_be_read_a_piece_at_a_time(coding):
    headers, chunks = (("content-encoding", coding),), [b"one", b"", TEXT, b"three"]
    pieces = coded.outgoing(Response(200, headers, coded=Coded()), chunks, is_whole=True).pieces
    assert codings.decode(headers, [b"".join(piece) for piece in pieces]) == ((), chunks)


def test_a_client_that_no_longer_offers_the_coding_gets_the_body_decoded(proxies, services):
    services.routes["/"] = lambda handler: handler.reply(brotli.compress(TEXT), headers=[("content-encoding", "br")])
    with proxies.recording() as proxy:
        raw(proxy, headers={"accept-encoding": "gzip, br;q=0.9"})
    with proxies.replaying() as proxy:
        assert raw(proxy, headers={"accept-encoding": "gzip"}) == ([(b"content-length", b"%d" % len(TEXT))], [TEXT])


def test_a_coded_stream_replays_in_the_pieces_that_came(proxies, services):
    packer = zlib.compressobj(wbits=31)
    sent = [packer.compress(b"data: %d\n\n" % number) + packer.flush(zlib.Z_SYNC_FLUSH) for number in range(3)]
    sent = [sent[0][:4], sent[0][4:], *sent[1:], packer.flush()]

    def stream(handler):
        handler.start(headers=GZIP)
        for piece in sent:
            handler.piece(piece)
            time.sleep(0.01)
        handler.end()

    services.routes["/"] = stream
    assert proxies.both(lambda proxy: raw(proxy)[1]) == sent


def test_a_credential_in_a_coded_body_is_removed_and_the_rest_is_served_coded(proxies, services):
    body = gzip.compress(b'{"password": "hunter2-hunter2", "user": "ada"}')
    services.routes["/"] = lambda handler: handler.reply(body, headers=[*GZIP, ("content-md5", "abc")])
    with proxies.recording() as proxy:
        raw(proxy)
    assert proxy.cassette.calls[0].response.coded == Coded()
    with proxies.replaying() as proxy:
        headers, pieces = raw(proxy)
    served = json.loads(gzip.decompress(b"".join(pieces)))
    assert (served["user"], "hunter2" in served["password"], b"content-md5" in dict(headers)) == ("ada", False, False)


@pytest.mark.parametrize("name", ["run.cassette", "run.yaml", "run.har"])
def test_every_format_keeps_the_coded_bytes_but_only_of_the_body_that_it_holds(tmp_path, name):
    kept = gzipped(TEXT)
    edited = replace(kept, response=replace(kept.response, body=b"other"))
    files.write(tmp_path / name, run(kept, edited), Config())
    first, second = (one.response for one in files.read(tmp_path / name, None).calls)
    assert (first.headers, first.body, first.coded.data) == (GZIP, TEXT, kept.response.coded.data)
    assert (second.body, second.coded) == (b"other", Coded())


def test_an_edit_of_the_body_is_what_is_served(proxies):
    kept = gzipped(TEXT, ("content-md5", "abc"))
    with proxies.replaying(run(replace(kept, response=replace(kept.response, body=b"edited")))) as proxy:
        headers, pieces = raw(proxy)
    assert (gzip.decompress(b"".join(pieces)), b"content-md5" in dict(headers)) == (b"edited", False)


def test_a_shape_has_none_of_the_coded_bytes():
    assert shaped(run(gzipped(TEXT)), Config()).calls[0].response.coded is None


def test_an_id_that_the_agent_makes_up_during_a_coded_stream_is_swapped_in_the_rest_of_it(proxies):
    events, packer = [b"data: ready\n\n", b"data: old-id-0001\n\n"], zlib.compressobj(wbits=31)
    sent = [packer.compress(events[0]) + packer.flush(zlib.Z_SYNC_FLUSH), packer.compress(events[1]) + packer.flush()]
    response = coded.decoded(Response(200, GZIP), sent, keep=True)[0]
    response = replace(response, pieces=(Piece(1, len(events[0])), Piece(4, len(events[1]))))
    cassette = run(Call(request(URL), response, at=0, took=5), call(request(URL, {"job": "old-id-0001"}), at=2, took=1))
    rules = {"hosts": {"tool.test": {"bind": ["$.job"]}}}
    with proxies.replaying(cassette, rules) as proxy, proxy.client().stream("GET", URL) as answer:
        pieces = answer.iter_bytes()
        assert next(pieces) == events[0]
        proxy.client().post(URL, json={"job": "new-id-0002"})
        assert b"".join(pieces) == b"data: new-id-0002\n\n"


def test_a_conversation_takes_no_more_room_for_being_coded(proxies, services):
    def size(encode, headers):
        words, messages = random.Random(1), []

        def answer(handler):
            text = " ".join(f"word{words.randrange(500)}" for _ in range(400))
            handler.reply(encode(json.dumps({"text": text}).encode()), headers=headers)

        def agent(proxy):
            client = proxy.client()
            messages.clear()
            for _ in range(10):
                said = client.post("https://model.test/v1/messages", json={"model": "m", "messages": messages})
                messages.append({"role": "assistant", "content": said.json()["text"]})
            return list(messages), said.headers.get("content-encoding")

        services.routes["/v1/messages"] = answer
        proxies.both(agent)
        return proxies.path.stat().st_size

    assert size(gzip.compress, GZIP) < 1.1 * size(bytes, ())
