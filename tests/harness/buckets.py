"""A stand-in for S3 that can fail any one request."""

import re
import threading
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote, urlsplit

from samerun_cassettes.store import bucket

URL = "s3://runs/claims"
REFUSALS = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown", 507: "QuotaExceeded"}
# `lost` and the cuts come after the work is done. `cut unsized` has no length to give it away.
FAULTS = [*REFUSALS, "dropped", "lost", "cut", "cut unsized"]

_PAGE = 2
_TIME = "<LastModified>2027-01-01T00:00:00Z</LastModified>"


class FaultyBucket:
    """Takes every route of `services`. `objects` has the keys under URL, and `requests` each distinct request."""

    def __init__(self, services, monkeypatch):
        self.objects, self._lock = {}, threading.Lock()
        self.fail(None)
        services.routes = self
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{services.port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "fake-id")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake-secret")
        monkeypatch.setattr(bucket, "_PAUSE", bucket._PAUSE / 1000)

    def fail(self, fault, number=0, times=1):
        """From now on the distinct request with this number fails, in this many attempts.

        The fault is one of FAULTS, or "200" for an error in the body of a success.
        """
        with self._lock:
            self._fault, self._number, self._left = fault, number, times
            self.requests, self.failed = [], 0

    def mend(self):
        self._left = 0

    @contextmanager
    def mended(self):
        armed = self._fault, self._number, self._left
        self.mend()
        yield
        self.fail(*armed)

    def in_turn(self, fault, requests):
        """Arms the fault for each of the loop's requests, once and then for good, on the same objects."""
        objects = dict(self.objects)
        for number in range(requests):
            for times in (1, 1000):
                self.objects = dict(objects)
                self.fail(fault, number, times)
                yield number, times
                assert self.failed, f"there was no request {number}"

    def get(self, path, default):
        return self._serve

    def _serve(self, handler):
        request = (handler.command, handler.path, handler.body)
        with self._lock:
            self.requests += [request] * (request not in self.requests)
            fault = self._fault if self.requests.index(request) == self._number and self._left else None
            self._left, self.failed = self._left - bool(fault), self.failed + bool(fault)
            if fault in (*REFUSALS, "200"):
                status, headers, body = _error(int(fault), REFUSALS.get(fault, "InternalError"))
            elif fault != "dropped":
                status, headers, body = self._answer(handler)
        if fault in ("cut", "cut unsized") and body:
            handler._head(
                status, [*headers, ("content-length", len(body)) if fault == "cut" else ("connection", "close")]
            )
            handler.wfile.write(body[: len(body) // 2])
        if fault in ("dropped", "lost", "cut", "cut unsized"):
            handler.cut()
        else:
            handler.reply(body, status, headers)

    def _answer(self, handler):
        url = urlsplit(handler.path)
        key, tag = unquote(url.path).removeprefix("/runs/claims/"), [("etag", '"1"')]
        if "list-type" in url.query:
            return 200, [], self._page(dict(parse_qsl(url.query)))
        if handler.command == "POST":
            keys = re.findall("<Key>claims/(.*?)</Key>", handler.body.decode())
            self.objects = {key: data for key, data in self.objects.items() if key not in keys}
            gone = "".join(f"<Deleted><Key>claims/{key}</Key></Deleted>" for key in keys)
            return 200, [], f"<DeleteResult>{gone}</DeleteResult>".encode()
        if handler.command == "DELETE":
            self.objects.pop(key, None)
            return 204, [], b""
        if handler.command == "PUT":
            if key in self.objects and handler.headers["if-none-match"] == "*":
                return _error(412, "PreconditionFailed")
            self.objects[key] = handler.body
            return 200, tag, b""
        if key not in self.objects:
            return _error(404, "NoSuchKey")
        data, tag = self.objects[key], [*tag, ("last-modified", "Fri, 01 Jan 2027 00:00:00 GMT")]
        if asked := re.fullmatch(r"bytes=(\d+)-\d*", handler.headers["range"] or ""):
            return (
                206,
                [*tag, ("content-range", f"bytes {asked[1]}-{len(data) - 1}/{len(data)}")],
                data[int(asked[1]) :],
            )
        return 200, tag, data

    def _page(self, query):
        after = max(query.get("continuation-token", ""), query.get("start-after", ""))
        keys = sorted(f"claims/{key}" for key in self.objects)
        keys = [key for key in keys if key.startswith(query["prefix"]) and key > after]
        page = "".join(f"<Contents><Key>{key}</Key><Size>1</Size>{_TIME}</Contents>" for key in keys[:_PAGE])
        more = f"<NextContinuationToken>{keys[_PAGE - 1]}</NextContinuationToken>" if keys[_PAGE:] else ""
        return f"<ListBucketResult>{page}{more}</ListBucketResult>".encode()


def _error(status, code):
    return status, [], f"<Error><Code>{code}</Code><AWSAccessKeyId>fake-id</AWSAccessKeyId></Error>".encode()
