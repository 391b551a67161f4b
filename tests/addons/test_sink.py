"""Large calls are recorded off the event loop, with the same result."""

import gzip
import os
import threading

from samerun_addons.recording.raw_call import LIGHT, RawCall
from samerun_addons.recording.sink import SinkQueue
from samerun_cassettes.aside import WORTH_IT, Aside
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.model import Outcome
from samerun_cassettes.recording import Recording, new_run
from tests.harness.calls import call, request

FIRST, SECOND = "test-key-0123456789abcdef", "test-key-fedcba9876543210"


def gzipped(size):
    data = gzip.compress(bytes(size))
    return RawCall(call(answer=b"", headers=[("content-encoding", "gzip")]), (), [data], [0.0], (), False, len(data))


class SlowSink:
    def __init__(self):
        self.heard, self.may_go_on = [], threading.Event()

    def add(self, step, call):
        if len(call.response.body) > LIGHT:
            assert self.may_go_on.wait(30)
        self.heard.append((step, len(call.response.body)))

    def lose(self, why):
        self.heard.append(why)


def test_a_call_that_expands_is_not_waited_for_and_later_ones_keep_their_order():
    sink = SlowSink()
    queue = SinkQueue(sink)
    for step, size in enumerate([10, 2 * LIGHT, 20], 1):
        queue.add(step, gzipped(size))
    queue.lose("cut")
    assert sink.heard == [(1, 10)]
    sink.may_go_on.set()
    queue.finish()
    assert sink.heard == [(1, 10), (2, 2 * LIGHT), (3, 20), "cut"]


def test_a_call_that_is_scrubbed_aside_uses_and_adds_to_what_the_run_knows(tmp_path):
    aside, padding = Aside(), "." * WORTH_IT
    recording = Recording(tmp_path / "run.cassette", new_run({}), Config(), aside=aside)
    try:
        recording.add(1, call(request(x_api_key=FIRST)))
        recording.add(2, call(request(x_api_key=SECOND), f"{FIRST} {padding}"))
        recording.add(3, call(answer=SECOND))
    finally:
        aside.close()
    (draft,) = tmp_path.iterdir()  # before the end, which would scrub it all again
    bodies = [one.response.body.decode() for one in files.read(draft, None).calls]
    assert bodies == ["ok", f"samerun-redacted {padding}", "samerun-redacted"]
    assert recording.finish(Outcome(0)) and recording.credentials_removed == 2


def test_work_is_done_here_if_the_other_process_has_died_and_there_again_afterward():
    aside = Aside()
    try:
        first = aside.run(os.getpid)
        assert first != os.getpid()
        os.kill(first, 9)
        assert aside.run(os.getpid) == os.getpid()
        assert aside.run(os.getpid) not in (first, os.getpid())
    finally:
        aside.close()
