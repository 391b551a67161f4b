"""Changes one value of the JSON in an input, since few changes of bytes leave JSON whole."""

import copy
import json
import random
import re

# Where JSON may stand: a line, a field of a call, or an event's data.
_SPANS = re.compile(rb"[\[{][^\n\x1e]*")
_ODD = [
    *(None, True, 0, -1, 101, 1.5, 1e15, 1e308, 2**64, 10**400, float("nan"), float("inf"), [], {}, [[]], [{}], [None]),
    *("", " ", "\0", "\r\n", "\ud800", "\udc80", "é", "€", "\x85", "²", "\u0663" * 10, "<<", "=", "~", "1e5", "nan"),
    *("{}", "[1]", '{"a":', "data: {}\n\n", '```json\n{"a":1}```', "a@b.test", "http://[", "https://a.test:x/", "/a"),
    *("2026-01-31", "9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+01:00", "1767225600", "12:30:00"),
    *("123e4567-e89b-12d3-a456-426614174000", "Bearer made-up-0123456789", "made-up-0123456789", "samerun-redacted"),
    *({"password": "made-up-0123456789"}, "?api_key=made-up-0123456789", {"jsonrpc": "2.0", "id": 1, "method": "ping"}),
]


def _slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _slots(node[key])


def mutated(data, seed, change_bytes):
    chance = random.Random(seed)
    spans = list(_SPANS.finditer(data))
    if not spans or chance.random() < 0.3:
        return change_bytes(data)
    span = chance.choice(spans)
    try:
        tree = json.loads(span[0])
        slots = list(_slots(tree))
        (node, key), (other, other_key) = chance.choice(slots), chance.choice(slots)
    except (ValueError, IndexError, RecursionError):
        return change_bytes(data)
    roll = chance.random()
    if roll < 0.1:
        del node[key]
    elif roll < 0.25:
        node[key] = copy.deepcopy(other[other_key])
    elif roll < 0.35 and isinstance(node, dict):
        node[str(chance.choice([other_key, chance.choice(_ODD)]))] = copy.deepcopy(other[other_key])
    elif roll < 0.65 and isinstance(node[key], str):
        node[key] = mutated(node[key].encode(errors="replace"), chance.random(), change_bytes).decode("latin-1")
    else:
        node[key] = chance.choice(_ODD)
    return data[: span.start()] + json.dumps(tree, separators=(",", ":")).encode() + data[span.end() :]
