"""An agent that sends the requests in a file exactly as they are written there, and stops at a 599.

    agent.py REQUESTS ANSWERS           sends them, and writes what it got to ANSWERS
    agent.py REQUESTS ANSWERS PORT      is a service that does so for each request to PORT

In both files a body is text with one character for each byte.
"""

import json
import os
import ssl
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

FRAMING = ("content-length", "transfer-encoding", "connection")


def send(requests, proxy, certificate, run=None):
    context, proxy, answers = ssl.create_default_context(cafile=certificate), urlsplit(proxy), []
    for request in requests:
        url = urlsplit(request["url"])
        target = f"{url.path}?{url.query}" if url.query else url.path
        headers = request["headers"] | ({"x-samerun-run": run} if run else {})
        with closing(HTTPSConnection(proxy.hostname, proxy.port, context=context, timeout=30)) as connection:
            connection.set_tunnel(url.hostname, 443)
            connection.request(request["method"], target, request["body"].encode("latin-1") or None, headers)
            answer = connection.getresponse()
            headers = {name: value for name, value in answer.getheaders() if name.lower() not in FRAMING}
            answers.append({"status": answer.status, "headers": headers, "body": answer.read().decode("latin-1")})
        if answer.status == 599:
            break
    return answers


def post(port, path, body, headers=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST", path, json.dumps(body), {"content-type": "application/json", **(headers or {})})
        return json.load(connection.getresponse())


def end(proxy, run, **report):
    return post(urlsplit(proxy).port, f"/runs/{run}/end", report)


def work(run=None):
    requests = json.loads(Path(sys.argv[1]).read_text())
    answers = send(requests, os.environ["HTTPS_PROXY"], os.environ["SSL_CERT_FILE"], run)
    Path(sys.argv[2]).write_text(json.dumps(answers))
    return answers


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps({"error": "no refund", "asked": question, "calls": len(work(self.headers["x-samerun-run"]))})
        self.send_response_only(500)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    if len(sys.argv) > 3:
        HTTPServer(("127.0.0.1", int(sys.argv[3])), Service).serve_forever()
    else:
        work()
