import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest

from tests.harness.commands import python, until

PARALLEL = 8


def _fail(request, context):
    context.set_trailing_metadata([("detail-bin", b"\0\xff")])
    context.abort(grpc.StatusCode.NOT_FOUND, "no such claim: blåbær")


def _fail_late(request, context):
    yield b"first"
    _fail(request, context)


def _greet(requests, context):
    yield b"welcome"
    yield from (request.upper() for request in requests)


def _endless(request, context):
    over = threading.Event()
    context.add_callback(over.set)
    yield b"first"
    over.wait(10)


def _upper(request, context):
    context.send_initial_metadata([("served-by", "one")])
    context.set_trailing_metadata([("cost", "3")])
    return request.upper()


class Service:
    def __init__(self, trust, tls, options=()):
        crowd = threading.Barrier(PARALLEL)
        handlers = {
            "Upper": grpc.unary_unary_rpc_method_handler(_upper),
            "Fail": grpc.unary_unary_rpc_method_handler(_fail),
            "Crowd": grpc.unary_unary_rpc_method_handler(lambda request, _: (crowd.wait(10), request.upper())[1]),
            "Split": grpc.unary_stream_rpc_method_handler(lambda request, _: iter(request.split())),
            "FailLate": grpc.unary_stream_rpc_method_handler(_fail_late),
            "Endless": grpc.unary_stream_rpc_method_handler(_endless),
            "Join": grpc.stream_unary_rpc_method_handler(lambda requests, _: b"+".join(requests)),
            "Peer": grpc.unary_unary_rpc_method_handler(lambda _, context: context.peer().encode()),
            "Reject": grpc.stream_unary_rpc_method_handler(lambda requests, context: _fail(next(requests), context)),
            "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, _: (one.upper() for one in requests)),
            "Greet": grpc.stream_stream_rpc_method_handler(_greet),
        }
        self.tls = tls
        methods = [grpc.method_handlers_generic_handler("T", handlers)]
        self._server = grpc.server(ThreadPoolExecutor(PARALLEL), methods, options=options)
        if tls:
            port = self._server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([trust.pem("127.0.0.1")]))
        else:
            port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{port}"
        self._server.start()

    @contextmanager
    def channel(self):
        options = [("grpc.use_local_subchannel_pool", 1)]
        # gRPC reads its variable for trust once in a process, and the tests share one.
        credentials = grpc.ssl_channel_credentials(Path(os.environ["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"]).read_bytes())
        with (
            grpc.secure_channel(self.address, credentials, options)
            if self.tls
            else grpc.insecure_channel(self.address, options)
        ) as channel:
            yield channel

    def call(self, kind, method, request, **options):
        with self.channel() as channel:
            answer = getattr(channel, kind)(f"/T/{method}")(request, **{"timeout": 10, **options})
            return answer if isinstance(answer, bytes) else list(answer)

    def converse(self, method, *messages):
        """Sends each message only when it has heard the answer to the last."""
        outbox = queue.SimpleQueue()
        with self.channel() as channel:
            answers = channel.stream_stream(f"/T/{method}")(iter(outbox.get, None), timeout=10)
            try:
                heard = [next(answers)] if method == "Greet" else []
                for message in messages:
                    outbox.put(message)
                    heard.append(next(answers))
            finally:
                outbox.put(None)
            return [*heard, *answers]

    def stop(self):
        self._server.stop(0).wait()


@pytest.fixture(params=["tls", "plaintext"])
def service(request, trust):
    service = Service(trust, request.param == "tls")
    yield service
    service.stop()


def test_unary_calls_replay_with_their_metadata(service, replayed):
    def agent():
        with service.channel() as channel:
            results = [
                channel.unary_unary("/T/Upper").with_call(one, timeout=10) for one in (b"a", b"", b"b" * 300_000)
            ]
        return [(answer, dict(call.initial_metadata()), dict(call.trailing_metadata())) for answer, call in results]

    expected = [(answer, {"served-by": "one"}, {"cost": "3"}) for answer in (b"A", b"", b"B" * 300_000)]
    assert replayed(agent, service.stop) == expected


def test_a_compressed_call_replays(service, replayed):
    options = {"compression": grpc.Compression.Gzip}
    assert replayed(lambda: service.call("unary_unary", "Upper", b"a" * 999, **options), service.stop) == b"A" * 999


def test_a_stream_of_answers_replays(service, replayed):
    assert replayed(lambda: service.call("unary_stream", "Split", b"a b c"), service.stop) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("messages", [[b"a", b"b", b"c"], []])
def test_a_stream_of_requests_replays(service, replayed, messages):
    assert replayed(lambda: service.call("stream_unary", "Join", iter(messages)), service.stop) == b"+".join(messages)


def test_a_conversation_replays_turn_by_turn(service, replayed):
    assert replayed(lambda: service.converse("Chat", b"a", b"b", b"c"), service.stop) == [b"A", b"B", b"C"]


def test_a_conversation_that_the_service_opens_replays(service, replayed):
    assert replayed(lambda: service.converse("Greet", b"a", b"b"), service.stop) == [b"welcome", b"A", b"B"]


def test_a_client_that_need_not_wait_for_the_greeting_replays(service, replayed):
    """In the recording the greeting wins the race with the client's first message, and in the replay it loses."""
    agents = iter(
        [lambda: service.converse("Greet", b"a"), lambda: service.call("stream_stream", "Greet", iter([b"a"]))]
    )
    assert replayed(lambda: next(agents)(), service.stop) == [b"welcome", b"A"]


@pytest.mark.parametrize(("kind", "method"), [("unary_unary", "Fail"), ("unary_stream", "FailLate")])
def test_an_error_status_replays(service, replayed, kind, method):
    def agent():
        with pytest.raises(grpc.RpcError) as raised:
            service.call(kind, method, b"a")
        return raised.value.code(), raised.value.details(), dict(raised.value.trailing_metadata())

    expected = (grpc.StatusCode.NOT_FOUND, "no such claim: blåbær", {"detail-bin": b"\0\xff"})
    assert replayed(agent, service.stop) == expected


def test_an_upload_that_the_service_cuts_short_replays_however_far_the_client_gets(service, replayed):
    lengths = iter([1, 4])

    def agent():
        outbox = queue.SimpleQueue()
        for _ in range(next(lengths)):
            outbox.put(b"part")
        with pytest.raises(grpc.RpcError) as raised:
            service.call("stream_unary", "Reject", iter(outbox.get, None))
        outbox.put(None)
        return raised.value.code()

    assert replayed(agent, service.stop) == grpc.StatusCode.NOT_FOUND


def test_a_service_that_goes_down_in_mid_stream_is_unavailable(service, replayed):
    def agent():
        with service.channel() as channel:
            answers = channel.unary_stream("/T/Endless")(b"a", timeout=10)
            first = next(answers)
            service.stop()
            return first, answers.code()

    assert replayed(agent) == (b"first", grpc.StatusCode.UNAVAILABLE)


def test_a_call_outlives_the_retirement_of_its_connection(trust, replayed):
    service = Service(trust, tls=False, options=[("grpc.max_connection_age_ms", 300)])

    def agent():
        outbox = queue.SimpleQueue()
        with service.channel() as channel:
            answers = channel.stream_stream("/T/Greet")(iter(outbox.get, None), timeout=30)
            heard, peers = [next(answers)], set()
            until(lambda: peers.add(channel.unary_unary("/T/Peer")(b"", timeout=10)) or len(peers) > 1)
            outbox.put(b"still here")
            outbox.put(None)
            return [*heard, *answers]

    assert replayed(agent, service.stop) == [b"welcome", b"STILL HERE"]


def test_a_deadline_passes_again(service, replayed):
    def agent():
        with service.channel() as channel:
            grpc.channel_ready_future(channel).result(10)
            return channel.unary_stream("/T/Endless")(b"a", timeout=0.3).code()

    assert replayed(agent, service.stop) == grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_cancelled_stream_replays(service, replayed):
    def agent():
        with service.channel() as channel:
            answers = channel.unary_stream("/T/Endless")(b"a", timeout=10)
            return next(answers), answers.cancel(), channel.unary_unary("/T/Upper")(b"b", timeout=10)

    assert replayed(agent, service.stop) == (b"first", True, b"B")


def test_parallel_calls_get_their_own_answers_in_any_order(service, replayed):
    requests = [b"call %d" % number for number in range(PARALLEL)]
    orders = iter([requests, requests[::-1]])

    def agent():
        with service.channel() as channel:
            calls = {one: channel.unary_unary("/T/Crowd").future(one, timeout=10) for one in next(orders)}
            return {request: call.result() for request, call in calls.items()}

    assert replayed(agent, service.stop) == {request: request.upper() for request in requests}


def test_a_refused_connection_is_unavailable_as_it_is_without_a_proxy(service, replayed):
    service.stop()

    def agent():
        with pytest.raises(grpc.RpcError) as raised:
            service.call("unary_unary", "Upper", b"a")
        return raised.value.code()

    assert replayed(agent) == grpc.StatusCode.UNAVAILABLE


def test_a_miss_is_a_failed_precondition_with_the_message(service, replayed, diverged):
    replayed(lambda: service.call("unary_unary", "Upper", b"page 2"), service.stop)
    divergence, error = diverged(lambda: service.call("unary_unary", "Upper", b"page 3"), grpc.RpcError)
    assert divergence.kind == "changed"
    assert (error.code(), error.details()) == (grpc.StatusCode.FAILED_PRECONDITION, divergence.message)


@pytest.mark.parametrize("messages", [[b"a", b"x"], [b"a", b"b", b"c"]], ids=["changed", "extra"])
def test_a_miss_in_mid_conversation_has_the_message_too(service, replayed, diverged, messages):
    replayed(lambda: service.converse("Chat", b"a", b"b"), service.stop)
    divergence, error = diverged(lambda: service.converse("Chat", *messages), grpc.RpcError)
    assert f"message {len(messages)}" in divergence.summary
    assert (error.code(), error.details()) == (grpc.StatusCode.FAILED_PRECONDITION, divergence.message)


def test_a_stream_of_requests_that_ends_early_does_not_get_the_recorded_answer(service, replayed, diverged):
    replayed(lambda: service.call("stream_unary", "Join", iter([b"a", b"b", b"c"])), service.stop)
    divergence, error = diverged(lambda: service.call("stream_unary", "Join", iter([b"a", b"b"])), grpc.RpcError)
    assert divergence.kind == "changed"
    assert "message 3" in error.details()


AGENT = """
import grpc, sys
with grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials()) as channel:
    print(channel.unary_unary("/T/Upper")(sys.argv[2].encode(), timeout=30))
"""


@pytest.mark.parametrize("service", ["tls"], indirect=True)
def test_grpc_replays_under_the_command(service, by_command):
    output, miss = by_command(python(AGENT, service.address, "hello"), "goodbye", "$", service.stop)
    assert output == "b'HELLO'\n"
    assert 'details = "Replay diverged at step 1' in miss.stderr
