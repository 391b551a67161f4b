"""The service that the light agent calls: HTTPS on loopback, in a process of its own."""

import json
import multiprocessing
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.bench import Service
from benchmarks.programs import prose
from examples.claims.standins.certificates import server_context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 20  # a head and its body go out together

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.value += 1
        self.send_response(200)
        if (asked := json.loads(body)).get("stream"):
            self._stream(**asked["metadata"])
            return
        data = json.dumps(self.server.prose.answer("POST", self.path, body)[1]).encode()
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, count, gap):
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for index in range(count):
            self.wfile.flush()
            time.sleep(gap)
            delta = {"type": "text_delta", "text": self.server.prose.passage(str(index), 3, "words")}
            data = json.dumps({"type": "content_block_delta", "index": index, "delta": delta, "sent": time.monotonic()})
            event = f"event: content_block_delta\ndata: {data}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(bench):
    text, authority = bench.folder / "prose.txt", bench.folder / "origin.pem"
    if not text.exists():
        prose.write(text)
    forking = multiprocessing.get_context("fork")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = server_context(["localhost"], authority).wrap_socket(server.socket, server_side=True)
        server.prose, server.requests = prose.Prose(text), forking.Value("q", 0)
        process = forking.Process(target=server.serve_forever, daemon=True)
        process.start()
        environment = {
            "ANTHROPIC_BASE_URL": f"https://localhost:{server.server_port}",
            "ANTHROPIC_API_KEY": "benchmark-key-that-opens-nothing",
            "SSL_CERT_FILE": str(authority),
            "BENCHMARK_PROSE": str(text),
        }
        try:
            yield Service(environment, lambda: server.requests.value)
        finally:
            process.kill()
            process.join()
