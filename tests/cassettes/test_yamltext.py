import pytest

from samerun_cassettes.syntax import yamltext


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a: " + b"9" * 4301, "a number is past the limit of 4,300 digits"),
        (b"a: !!python/object/new:_io.BytesIO [1]", "a python/ tag holds something other than text"),
        (b"{[1]: 2}", "a key is a mapping or a list"),
        (b"a: !secret b", "the tag !secret is refused"),
    ],
    ids=range(4),
)
def test_what_is_not_plain_data_is_refused_with_its_line(text, message):
    with pytest.raises(ValueError, match=f"^line 1: {message}"):
        yamltext.load(text)
