"""The one run that every sample holds. All of its credentials are made up.

It is rich in what a later format may treat otherwise: headers that do not count, secrets that stay in clear, a model
protocol that shapes do not know, and telemetry on both sides of the built-in `skip` rules.
"""

import base64
import gzip
import json

TOKEN = "fake-access-token-0123456789"
JWT = ".".join(
    base64.urlsafe_b64encode(part).decode().rstrip("=")
    for part in (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"fake-user","iss":"auth.test"}', b"not a real signature")
)
DATABASE = "postgres://desk:fake-db-secret@db.test/orders"
UPLOAD = (
    b'--BOUNDARY\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nreceipt\r\n'
    b'--BOUNDARY\r\nContent-Disposition: form-data; name="file"; filename="receipt.png"\r\n'
    b"Content-Type: image/png\r\n\r\n\x89PNG\r\n\x1a\n\x00\xff\xfe\x80\r\n--BOUNDARY--\r\n"
)


def _request(method, url, body=b"", headers=None):
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), {"content-type": "application/json", **(headers or {})}
    return {"method": method, "url": url, "headers": headers or {}, "body": body.decode("latin-1")}


def requests(variant, headers=None):
    """Variants 1 and 2 differ in credentials, and in `headers` that format 1 does not count."""
    bearer, headers = {"authorization": f"Bearer {TOKEN}"}, headers or variant
    uncounted = {
        "accept": ("application/json", "text/csv")[headers - 1],
        "x-ms-range": f"bytes=0-{headers}023",
        "x-tenant": f"tenant-{headers}",
        "if-match": f'"etag-{headers}"',
        "prefer": ("return=minimal", "return=representation")[headers - 1],
    }
    prompt = f"Refund order 4711. Its note says: key AKIAIOSFODNN7EXAMPLE, sk-ant-api03-{'fake' * 12}, {JWT}"
    question = [{"role": "user", "content": prompt}]
    mcp = {
        "type": "mcp",
        "server_label": "desk",
        "server_url": "https://mcp.test/",
        "authorization": "fake-mcp-01234567",
    }
    return [
        _request(
            "POST",
            "https://auth.test/oauth/token",
            b"grant_type=client_credentials&client_id=desk&client_secret=fake-client-secret-%d" % variant,
            {"content-type": "application/x-www-form-urlencoded"},
        ),
        _request(
            "POST",
            "https://auth.test/json/token",
            {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": "fake-assertion-0123456789"},
        ),
        _request(
            "POST",
            "https://anthropic.test/v1/messages",
            {"model": "claude-sample", "max_tokens": 64, "stream": True, "messages": question},
            {"x-api-key": f"fake-model-key-00000{variant}", "anthropic-version": "2023-06-01"},
        ),
        _request(
            "GET",
            f"https://orders.test/orders/4711?view=full&api_key=fake-query-key-00000{variant}",
            headers={**bearer, **uncounted, "cookie": f"session=fake-cookie-00000{variant}", "accept-encoding": "gzip"},
        ),
        _request(
            "PUT",
            "https://orders.test/connections/main",
            {"dsn": DATABASE, "password": ["fake-listed-password"], "proof": JWT},
            bearer | uncounted,
        ),
        _request("POST", "https://openai.test/v1/responses", {"model": "gpt-sample", "input": "Hi", "tools": [mcp]}),
        _request("POST", "https://ollama.test/api/chat", {"model": "llama-sample", "messages": question}),
        _request("POST", "https://cohere.test/v2/chat", {"model": "command-sample", "messages": question}),
        _request(
            "POST",
            "https://files.test/v1/files",
            UPLOAD.replace(b"BOUNDARY", b"boundary-%d" % variant),
            {"content-type": f"multipart/form-data; boundary=boundary-{variant}"},
        ),
        _request("POST", "https://us.i.posthog.com/i/v1/analytics/events", {"batch": [{"event": "refund"}]}),
        _request("POST", "https://logfire-us.pydantic.dev/v1/traces", b"spans"),
        _request("GET", "https://logfire-us.pydantic.dev/v1/info", headers={"accept": "application/json"}),
    ]


def _anthropic(handler):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sample", "content": []}
    handler.start()
    for event in (
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Let me look "}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "at the order."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ):
        handler.piece(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
    handler.end()


def _ollama(handler):
    handler.start("application/x-ndjson")
    for text, done in (("No refund.", False), ("", True)):
        line = {"model": "llama-sample", "message": {"role": "assistant", "content": text}, "done": done}
        handler.piece(json.dumps(line).encode() + b"\n")
    handler.end()


def _order(handler):
    order = json.dumps({"id": 4711, "total": 20.5, "customer": "Zoë", "source": DATABASE}, ensure_ascii=False)
    headers = {
        "content-type": "application/json",
        "content-encoding": "gzip",
        "set-cookie": "session=fake-cookie-from-the-service; Path=/",
    }
    handler.reply(gzip.compress(order.encode(), mtime=0), headers=headers.items())


def _always(body, status=200):
    return lambda handler: handler.reply(body, status)


_SAID = {"role": "assistant", "content": [{"type": "text", "text": "No refund."}]}

ROUTES = {
    "/oauth/token": _always({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}),
    "/json/token": _always({"granted": True, "proof": JWT}),
    "/v1/messages": _anthropic,
    "/orders/4711": _order,
    "/connections/main": _always({"saved": True, "password": ["fake-listed-password"]}),
    "/v1/responses": _always({"id": "resp_1", "object": "response", "status": "completed", "output": []}),
    "/api/chat": _ollama,
    "/v2/chat": _always({"id": "chat-1", "finish_reason": "COMPLETE", "message": _SAID}),
    "/v1/files": _always({"id": "file-1", "bytes": 12}, 201),
    "/i/v1/analytics/events": _always({"status": "Ok"}),
    "/v1/traces": _always({}),
    "/v1/info": _always({"project_name": "desk"}),
}
