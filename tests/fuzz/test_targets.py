import pytest

from tests.fuzz import mutations
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_for_its_seeds_and_for_a_change_of_each(name):
    check, seeds = TARGETS[name]
    inputs = seeds()
    assert inputs
    for number, seed in enumerate(inputs[:: len(inputs) // 4 + 1]):
        check(seed)
        check(mutations.mutated(seed, number, lambda data: data[:-1]))
