import pytest

from samerun.agent import library


@pytest.fixture(autouse=True)
def has_library():
    if why := library.why_absent():
        pytest.skip(why)
