"""Stand-in services. One port is a plain HTTP server, a TLS server, and a gateway that serves any `.test` name."""

import json
import socket
import ssl
import threading
from collections import namedtuple
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from cryptography.hazmat.primitives import serialization

from samerun_addons.tls import authority
from samerun_addons.tls.certificates import Signer

Seen = namedtuple("Seen", "method host path headers body")


class Trust:
    """An authority for the services, apart from samerun's own."""

    def __init__(self, folder):
        self.file = authority.ensure(folder)
        self._folder, self._signer = folder, Signer(folder)
        self._lock = threading.Lock()
        self.context = cache(self._context)

    def pem(self, *hosts):
        """A key and a certificate for these hosts."""
        encoding = serialization.Encoding.PEM
        key = self._signer.host_key.private_bytes(
            encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return key, self._signer.certificate(hosts).public_bytes(encoding)

    def _context(self, *hosts):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with self._lock:
            (self._folder / "host.pem").write_bytes(b"".join(self.pem(*hosts)))
            context.load_cert_chain(self._folder / "host.pem")
        return context


class Handler(BaseHTTPRequestHandler):
    """What a route is given. It has `body`, and answers with `reply`, or `start`, `piece` and `end`, or `cut`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.server.services.connections += 1
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self._secure("localhost", "127.0.0.1")
        super().setup()

    def _secure(self, *hosts):
        self.request = self.server.services.trust.context(*hosts).wrap_socket(self.request, server_side=True)

    def do_CONNECT(self):
        self.server.services.tunnels.append((self.path, self.headers.get("proxy-authorization")))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self._secure(self.server.services.certificate_for or self.path.rpartition(":")[0])
        super().setup()
        self.close_connection = False

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers.get("transfer-encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            self.body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        url = urlsplit(self.path)
        path = url.path + f"?{url.query}" * bool(url.query)
        services = self.server.services
        services.seen.append(Seen(self.command, self.headers["host"], path, self.headers, self.body))
        services.routes.get(url.path, _echo)(self)

    def reply(self, body=b"", status=200, headers=()):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), [("content-type", "application/json"), *headers]
        self._head(status, [*headers, *[("content-length", len(body))] * (status not in (204, 304))])
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def start(self, kind="text/event-stream", headers=(), status=200):
        self._head(status, [("content-type", kind), ("transfer-encoding", "chunked"), *headers])

    def piece(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end(self):
        self.piece(b"")

    def cut(self):
        self.close_connection = True
        self.request.shutdown(socket.SHUT_RDWR)

    def hold(self):
        """Says nothing more until the client has gone."""
        with suppress(OSError):
            self.rfile.read(1)
        self.close_connection = True

    def _head(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def finish(self):
        super().finish()
        self.request.close()

    def log_message(self, *details):
        pass


def _echo(handler):
    handler.reply({"path": handler.server.services.seen[-1].path, "body": handler.body.decode("latin-1")})


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        pass  # tests hang up on purpose


class Services:
    """`routes[path] = function of a Handler`; any other path echoes. `seen` and `connections` say what came."""

    def __init__(self, trust):
        self.trust = trust
        self.routes, self.seen, self.tunnels = {}, [], []
        self.connections = 0
        self.certificate_for = None
        self._server = _Server(("127.0.0.1", 0), Handler)
        self._server.services = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def also_at(self, address, port):
        """For a namespace of the test's own. It serves until the process ends."""
        server = _Server((address, port), Handler)
        server.services = self
        threading.Thread(target=server.serve_forever, daemon=True).start()

    @property
    def environment(self):
        """What sends a client, or samerun, to these services for `.test` names."""
        gateway = f"http://127.0.0.1:{self.port}"
        direct = {"NO_PROXY": "localhost,127.0.0.1", "SSL_CERT_FILE": str(self.trust.file)}
        return {"HTTPS_PROXY": gateway, "HTTP_PROXY": gateway, **direct}

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
