import io

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.formats import lines
from samerun_cassettes.model import Cassette, Outcome
from samerun_cassettes.recording import new_run
from samerun_cassettes.store import encoding, names
from tests.harness.calls import call


@pytest.mark.parametrize("limit", ["_MOST_SHAPED_VALUES", "_MOST_SHAPED_BYTES"])
def test_a_call_too_large_to_shape_is_lost_to_the_shape_alone(monkeypatch, limit):
    monkeypatch.setattr(encoding, limit, 2000)
    run = Cassette(new_run({}), [call(status=201), call(answer=[0] * 3000), call(status=202)], Outcome())
    stored = {}
    for tier in ("full", "shape"):
        (file,) = encoding.FileEncoder(Config()).files(run, names.new_token(), tier)
        read = lines.read(io.BytesIO(file.data))
        stored[tier] = ([one.response.status for one in read.calls], read.outcome.lost, file.lost)
    assert stored == {"full": ([201, 200, 202], 0, 0), "shape": ([201, 202], 1, 1)}
