"""Short ways to spell calls and runs."""

import json

from samerun_cassettes import config
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Call, Cassette, Request, Response, Run


def _bytes(body):
    return body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()


def request(url="https://tool.test/", body=b"", method=None, **headers):
    pairs = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return Request(method or ("POST" if body else "GET"), url, pairs, _bytes(body))


def call(asked="https://tool.test/", answer=b"ok", status=200, headers=(), **fields):
    asked = request(asked) if isinstance(asked, str) else asked
    return Call(asked, Response(status, tuple(headers), _bytes(answer)), **fields)


def run(*calls):
    return Cassette(Run("run-1"), [one if isinstance(one, Call) else call(one) for one in calls])


def matcher(*calls, rules=None):
    return Matcher(run(*calls), config.parse({"hosts": rules or {}}))
