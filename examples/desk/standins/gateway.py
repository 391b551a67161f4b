"""One loopback port that is every service, over TLS. Clients reach it with HTTPS_PROXY, and it opens no connection."""

import contextlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from examples.claims.standins.certificates import server_context

from . import provider, shop

HOSTS = ("provider.test", *shop.HOSTS)
LATENCY = 0.05  # seconds before each answer, so that the sessions' calls overlap


class Gateway(ThreadingHTTPServer):
    """Serves in a thread for the length of a `with` block. `calls` has the host and the headers of each request."""

    request_queue_size = 1024

    def __init__(self, ca_file):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls = server_context(HOSTS, ca_file)
        self.shop = shop.Shop()
        self.calls = []
        self.url, self.ca_file = f"http://127.0.0.1:{self.server_port}", ca_file

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    host = None  # set once the connection is a tunnel

    def do_CONNECT(self):
        host = self.path.removesuffix(":443")
        if self.host or host not in HOSTS:
            self.send_error(403, explain=f"The stand-ins are {', '.join(HOSTS)}")
            return
        self.send_response(200)
        self.end_headers()
        super().finish()
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.host = host
        self.close_connection = False

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.calls.append((self.host, self.headers))
        time.sleep(LATENCY)
        if (self.host, self.path) == ("provider.test", "/v1/messages"):
            self._send(200, "text/event-stream", provider.stream_message(json.loads(body)))
        else:
            login = self.headers.get("authorization", "")
            status, value = self.server.shop.answer(self.command, self.host, self.path, login, body)
            self._send(status, "application/json", [json.dumps(value).encode()])

    do_GET = do_POST

    def _send(self, status, content_type, chunks):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("request-id", f"req_{secrets.token_hex(12)}")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in (*chunks, b""):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def handle(self):
        with contextlib.suppress(OSError):  # a client may hang up
            super().handle()

    def finish(self):
        super().finish()
        if self.host:
            self.request.close()

    def log_message(self, *arguments):
        pass
