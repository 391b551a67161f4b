"""How long `record` holds an answer, on a clock that the test turns."""

import heapq
import itertools
from types import SimpleNamespace

import pytest

from samerun_addons.recording import spacing
from samerun_cassettes.matching.order import GAP


@pytest.fixture
def waits(monkeypatch):
    """How long each answer is held, given when the service ends it. All the calls begin together."""
    clock = SimpleNamespace(now=0.0)
    loop = SimpleNamespace(call_soon=lambda work: work())
    monkeypatch.setattr(spacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(spacing, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
    asking = []
    spacer = spacing.Spacer(lambda: len(asking))

    def held(ends):
        began, delays, found = clock.now, [], {}
        for number, end in enumerate(ends):
            heapq.heappush(asking, (began + end, number))
            delays.append(spacer.ticket())
        while asking:
            clock.now, number = heapq.heappop(asking)
            if wait := delays[number]():
                heapq.heappush(asking, (clock.now + wait, number))
            found[number] = clock.now - began - ends[number]
        return [found[number] for number in range(len(ends))]

    return held


@pytest.mark.parametrize("count", range(2, spacing.LARGEST_CROWD + 1))
def test_a_few_answers_share_the_longest_wait_in_even_gaps(waits, count):
    held = waits([0.3] * count)
    gaps = [later - earlier for earlier, later in itertools.pairwise(held)]
    assert gaps == pytest.approx([min(GAP, spacing.LONGEST_WAIT / count)] * (count - 1))
    assert held[-1] <= spacing.LONGEST_WAIT < 0.1


@pytest.mark.parametrize("count", [100, 300])
def test_no_answer_of_a_large_crowd_is_held_and_the_next_few_are_spaced_again(waits, count):
    assert waits([0.3] * count) == [0] * count
    assert waits([0.3] * 2) == pytest.approx([0, GAP])
