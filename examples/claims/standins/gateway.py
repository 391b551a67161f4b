"""One loopback port that is all four services.

Names under `.test` do not resolve, so clients reach the services as they would through a company's egress gateway: with
HTTPS_PROXY. The gateway ends each tunnel itself, and never opens a connection.
"""

import contextlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .certificates import server_context
from .routes import HOSTS, answer


class Gateway(ThreadingHTTPServer):
    """Serves in a thread for the length of a `with` block. Writes `ca.pem` and `requests.log` in `folder`."""

    request_queue_size = 256

    def __init__(self, folder, *, port=0, latency=0.0):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        super().__init__(("127.0.0.1", port), _Handler)
        self.tls = server_context(HOSTS, self.folder / "ca.pem")
        self.log = self.folder / "requests.log"
        self.log.write_text("")
        self.latency = latency
        self.redeployed = False

    @property
    def environment(self):
        """The variables that point an agent, or samerun, at the stand-ins."""
        url = f"http://127.0.0.1:{self.server_port}"
        return {
            "HTTPS_PROXY": url,
            "https_proxy": url,
            "NO_PROXY": "",
            "no_proxy": "",
            "SSL_CERT_FILE": str(self.folder / "ca.pem"),
            "ANTHROPIC_BASE_URL": "https://provider.test",
            "ANTHROPIC_API_KEY": "stand-in-key-that-opens-nothing",
        }

    def answer(self, method, url, body):
        with self.log.open("a") as log:
            log.write(f"{method} {url}\n")
        time.sleep(self.latency)
        return answer(method, url, body, redeployed=self.redeployed, nonce=secrets.token_hex(11))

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
        if self.host:
            status, value = self.server.answer(self.command, f"https://{self.host}{self.path}", body)
        elif (self.command, self.path) == ("POST", "/redeploy"):
            self.server.redeployed = True
            status, value = 200, {"redeployed": "ocr.test"}
        else:
            status, value = 403, {"error": "the stand-ins are served over HTTPS, through CONNECT"}
        data = json.dumps(value).encode()
        self.send_response_only(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    # Every method reaches the log, so that it shows a request that should not have been sent.
    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def handle(self):
        with contextlib.suppress(OSError):  # a client may hang up, or distrust the certificate
            super().handle()

    def finish(self):
        super().finish()
        if self.host:
            self.request.close()

    def log_message(self, *arguments):
        pass
