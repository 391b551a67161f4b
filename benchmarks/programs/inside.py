"""The peers that live in the agent's own process. BENCHMARK_INSIDE names one, as `PEER MODE FILE`."""

import contextlib
import io
import json
import os
import sys

# vcrpy and cassetter import every client that is installed, whether or not the agent uses it.
_CLIENTS = ("aiohttp", "botocore", "grpc", "httplib2", "httpx", "requests", "tornado", "urllib3", "websockets")


def _httpx_from_memory(httpx, answer):
    def handle_request(transport, request):
        status, value = answer(request.method, str(request.url), request.read())
        return httpx.Response(status, json=value)

    httpx.HTTPTransport.handle_request = handle_request


def _urllib_from_memory(answer):
    import urllib.request
    import urllib.response

    def https_open(handler, request):
        status, value = answer(request.get_method(), request.full_url, request.data or b"")
        response = urllib.response.addinfourl(io.BytesIO(json.dumps(value).encode()), {}, request.full_url, status)
        response.msg = ""
        return response

    urllib.request.HTTPSHandler.https_open = https_open


def peer(httpx, answer):
    """A context to run the agent in. `answer(method, url, body)` gives a status and a JSON value, from memory."""
    name, mode, file = os.environ.get("BENCHMARK_INSIDE", "  ").split(" ", 2)
    record_mode = "all" if mode == "record" else "none"
    if name in ("floor", "cassetter", "timefork") and "urllib.request" in sys.modules:
        _urllib_from_memory(answer)  # the last two do not see urllib's calls
    if name == "floor":
        _httpx_from_memory(httpx, answer)
    if name in ("vcrpy-lean", "cassetter"):
        for client in _CLIENTS:
            sys.modules.setdefault(client, None)
    if name in ("vcrpy", "vcrpy-lean"):
        import vcr

        matching = ("method", "uri", "body")
        return vcr.use_cassette(file, record_mode=record_mode, match_on=matching, filter_headers=["authorization"])
    if name == "cassetter":
        import cassetter

        return cassetter.use_cassette(file, record_mode=record_mode, match_on=["method", "uri", "json_body"])
    return contextlib.nullcontext()
