"""The large calls that `bystander` makes, and the service that answers them and its stream."""

import gzip
import json
import multiprocessing
import struct
import time
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wsproto.utilities import generate_accept_token

CALLS = {
    "gzip": "a 50 MB gzip answer",
    "quoted": "10 MB of JSON quoted in a prompt",
    "websockets": "twelve compressed WebSockets of 50 MB",
}
SOCKETS = 12
LAST_FRAME = b"\x81\x08the last"

_MB = 1_000_000


def _rows(size):
    row = '{"id": %7d, "name": "item", "key": "k%07d", "note": "a row of a large export"}'
    return "[" + ", ".join([row % (n, n) for n in range(size // (len(row % (0, 0)) + 2))]) + "]"


def prompt():
    return json.dumps({"model": "claude-sonnet-5", "messages": [{"role": "user", "content": _rows(10 * _MB)}]}).encode()


def _frames():
    packer, message, frames = zlib.compressobj(1, wbits=-zlib.MAX_WBITS), _rows(_MB // 100).encode() * 100, []
    for _ in range(50):
        data = (packer.compress(message) + packer.flush(zlib.Z_SYNC_FLUSH))[:-4]
        size = struct.pack("!BH", 126, len(data)) if len(data) < 1 << 16 else struct.pack("!BQ", 127, len(data))
        frames.append(b"\xc1" + size + data)
    return b"".join(frames) + LAST_FRAME


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        if self.path == "/events":
            self.send_header("content-type", "text/event-stream")
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            while True:
                self.wfile.write(b"9\r\ndata: 1\n\n\r\n")
                time.sleep(0.01)
        body = self.server.export if self.path == "/gzip" else gzip.compress(b"{}")
        self.send_header("content-type", "application/json")
        self.send_header("content-encoding", "gzip")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_response(101)
        self.send_header("upgrade", "websocket")
        self.send_header("connection", "upgrade")
        self.send_header(
            "sec-websocket-accept", generate_accept_token(self.headers["sec-websocket-key"].encode()).decode()
        )
        self.send_header("sec-websocket-extensions", "permessage-deflate")
        self.end_headers()
        self.wfile.write(self.server.frames)
        self.rfile.read(1)
        self.close_connection = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(context):
    """Gives the port."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.export, server.frames = gzip.compress(_rows(50 * _MB).encode(), 1), _frames()
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield server.server_port
        finally:
            process.kill()
            process.join()
