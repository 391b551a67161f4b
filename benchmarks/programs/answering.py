"""A service that every client can call: HTTPS, WebSocket and gRPC. It prints its three ports, and serves until killed.

python -m benchmarks.programs.answering FOLDER    # clients trust FOLDER/ca.pem
"""

import json
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from websockets.sync.server import serve

from benchmarks.programs.posting import ANSWER
from samerun_addons.tls import authority
from samerun_addons.tls.certificates import Signer

_TEXT = [{"type": "text", "text": ANSWER}]
_MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": _TEXT}
_CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
_BY_PATH = {
    "/v1/messages": _MESSAGE | {"stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}},
    "/chat/completions": {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [_CHOICE]},
}
_MCP = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": _TEXT},
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16  # a head and its body go out together

    def do_POST(self):
        body, path = self.rfile.read(int(self.headers["content-length"])), self.path.partition("?")[0]
        if path in _BY_PATH:
            self._reply(200, json.dumps(_BY_PATH[path]))
        elif path != "/mcp":
            self._reply(200, ANSWER + "\n", "text/plain")
        elif "id" in (asked := json.loads(body)):
            self._reply(200, json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": _MCP[asked["method"]]}))
        else:
            self._reply(202, "")

    def do_GET(self):
        self._reply(405, "")

    def _reply(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


def _talk(connection):
    for _ in connection:
        connection.send(ANSWER)


def main(folder):
    authority.ensure(folder)
    signer = Signer(folder)
    key = signer.host_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    certificate = signer.certificate(["localhost"]).public_bytes(Encoding.PEM)
    (folder / "host.pem").write_bytes(key + certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "host.pem")

    https = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    https.socket = context.wrap_socket(https.socket, server_side=True)
    threading.Thread(target=https.serve_forever, daemon=True).start()
    ask = grpc.unary_unary_rpc_method_handler(lambda request, _: ANSWER.encode())
    remote = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("a.Service", {"Ask": ask})])
    grpc_port = remote.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, certificate)]))
    remote.start()
    with serve(_talk, "127.0.0.1", 0, ssl=context) as sockets:
        print(https.server_port, sockets.socket.getsockname()[1], grpc_port, flush=True)
        sockets.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
