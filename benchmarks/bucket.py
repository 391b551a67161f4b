"""A stand-in for S3 on loopback, which can be filled in a moment. It lists in pages of 1,000, as S3 does."""

import threading
from bisect import bisect_right, insort
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

URL = "s3://runs"
_PAGE = 1000
_ITEM = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def _key(self):
        return unquote(urlsplit(self.path).path).removeprefix("/runs/")

    def do_PUT(self):
        self.server.objects[self._key] = self.rfile.read(int(self.headers["content-length"]))
        insort(self.server.keys, self._key)
        self._answer(b"")

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self._answer(self._page(query) if "list-type" in query else self.server.objects[self._key])

    def _page(self, query):
        after = max(query.get(name, "") for name in ("prefix", "start-after", "continuation-token"))
        start = bisect_right(self.server.keys, after)
        keys = [key for key in self.server.keys[start : start + _PAGE + 1] if key.startswith(query["prefix"])]
        more = f"<NextContinuationToken>{keys[_PAGE - 1]}</NextContinuationToken>" if keys[_PAGE:] else ""
        return f"<ListBucketResult>{''.join(map(_ITEM.format, keys[:_PAGE]))}{more}</ListBucketResult>".encode()

    def _answer(self, body):
        self.send_response(200)
        self.send_header("etag", '"1"')
        self.send_header("last-modified", "Fri, 01 Jan 2027 00:00:00 GMT")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(objects):
    """Gives the variables that lead to a bucket at URL with these objects, by key."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.objects, server.keys = dict(objects), sorted(objects)
        server.handle_error = lambda *arguments: None  # a client that has exited
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
                "AWS_ACCESS_KEY_ID": "benchmark",
                "AWS_SECRET_ACCESS_KEY": "benchmark-key-that-opens-nothing",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.shutdown()
