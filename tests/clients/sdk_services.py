"""The least that the services of `agents/sdk_agent.py` have to say for their SDKs to go on."""

_LOGIN = "https://login.azure.test/tenant"
_TOKEN = {"access_token": "fake-token-of-a-service", "token_type": "Bearer", "expires_in": 3600}
_ENDPOINTS = {
    "authorization_endpoint": f"{_LOGIN}/oauth2/v2.0/authorize",
    "token_endpoint": f"{_LOGIN}/oauth2/v2.0/token",
    "issuer": f"{_LOGIN}/v2.0",
}


def _blob(handler):
    headers = [("etag", '"one"'), ("x-ms-blob-type", "BlockBlob")]
    if handler.command == "GET":
        return handler.reply(b"ab", 206, [*headers, ("content-range", "bytes 0-1/264")])
    if "aws" in handler.headers["host"]:
        return handler.reply(b"<CopyObjectResult/>" if "x-amz-copy-source" in handler.headers else b"")
    lease = [("x-ms-lease-id", handler.headers.get("x-ms-proposed-lease-id", ""))]
    return handler.reply(b"", 200 if handler.headers["x-ms-lease-action"] == "release" else 201, headers + lease)


def _aws(handler):
    is_sts = handler.headers["host"].startswith("sts")
    handler.reply(b"<AssumeRoleResponse><AssumeRoleResult/></AssumeRoleResponse>" if is_sts else {})


ROUTES = {
    "/": _aws,
    "/scans/a.png": _blob,
    "/scans/b.png": _blob,
    "/download/storage/v1/b/scans/o/a.png": _blob,
    "/tenant/v2.0/.well-known/openid-configuration": lambda handler: handler.reply(_ENDPOINTS),
    "/tenant/oauth2/v2.0/token": lambda handler: handler.reply(_TOKEN),
    "/token": lambda handler: handler.reply(_TOKEN),
    "/v1/refunds": lambda handler: handler.reply({"object": "list", "data": []}, headers=[("request-id", "req_1")]),
    "/v1/files": lambda handler: handler.reply({"id": "file_1"}),
}
