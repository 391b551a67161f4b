import pytest

from samerun_cassettes.conversation import blocks


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"role": "tool", "content": [{"type": "image", "mimeType": "image/png"}]}, [("result", "[image: image/png]")]),
        ({"type": "mcp_call", "name": "f", "error": "down"}, [("call", "{}"), ("result", "down")]),
        ({"role": "assistant", "reasoning_content": "Hm", "content": "Yes"}, [("thinking", "Hm"), ("text", "Yes")]),
        ({"role": "assistant", "function_call": {"name": "f", "arguments": '{"a": 1}'}}, [("call", '{"a":1}')]),
    ],
)
def test_rarer_spellings_of_a_message_are_read(message, expected):
    assert [(part.kind, part.content) for part in blocks.of_message(message)] == expected
