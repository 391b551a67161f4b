import pytest

from samerun_cassettes.shape.protobuf import shaped_message


@pytest.mark.parametrize("data", [b"\x08\x80", b"\x0a\x05ab", b"\x0b", b"\x0dab"])
def test_bytes_that_are_no_whole_message_become_an_empty_one(data):
    assert shaped_message(data) == b""
