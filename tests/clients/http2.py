"""A service that speaks HTTP/2, or HTTP/1.1 to a client that does not, and answers with the request's body."""

import socketserver
import ssl
import tempfile
import threading
from collections import defaultdict
from types import SimpleNamespace

from h2 import config, connection, events
from hyperframe.frame import GoAwayFrame

from tests.harness.services import Handler


def _serve_http2(client):
    peer = connection.H2Connection(config.H2Configuration(client_side=False))
    peer.initiate_connection()
    paths, bodies, answering = {}, defaultdict(bytearray), []
    while data := client.recv(65536):
        for event in peer.receive_data(data):
            if isinstance(event, events.RequestReceived):
                paths[event.stream_id] = dict(event.headers)[b":path"]
            elif isinstance(event, events.DataReceived):
                bodies[event.stream_id] += event.data
                peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                if paths[event.stream_id].startswith(b"/retire"):  # past h2, which sends nothing after a GOAWAY
                    is_turned_away = paths[event.stream_id] == b"/retire-first"
                    last = 0 if is_turned_away else event.stream_id
                    client.sendall(peer.data_to_send() + GoAwayFrame(last_stream_id=last).serialize())
                    if is_turned_away:
                        continue
                peer.send_headers(event.stream_id, [(":status", "200"), ("set-cookie", "a=1")])
                answering.append(event.stream_id)
        for stream in answering[:]:
            body = bodies[stream]
            while size := min(len(body), peer.local_flow_control_window(stream), peer.max_outbound_frame_size):
                peer.send_data(stream, bytes(body[:size]))
                del body[:size]
            if body:
                continue
            answering.remove(stream)
            if paths[stream] == b"/reset":
                peer.reset_stream(stream, 2)
            elif paths[stream] == b"/trailers":
                peer.send_headers(stream, [("checksum", "1")], end_stream=True)
            else:
                peer.end_stream(stream)
        client.sendall(peer.data_to_send())


def _mirror(handler):
    handler.reply(handler.body, headers=[("set-cookie", "a=1")])


class _Handler(Handler):
    def _secure(self, *hosts):
        self.request = self.server.context.wrap_socket(self.request, server_side=True)

    def handle(self):
        if self.request.selected_alpn_protocol() == "h2":
            _serve_http2(self.request)
        else:
            super().handle()


class Http2Service(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, trust):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.services = SimpleNamespace(connections=0, seen=[], routes={"/": _mirror, "/trailers": _mirror})
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.set_alpn_protocols(["h2", "http/1.1"])
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(b"".join(trust.pem("127.0.0.1")))
            self.context.load_cert_chain(file.name)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # the proxy hangs up when it likes

    def stop(self):
        self.shutdown()
        self.server_close()
