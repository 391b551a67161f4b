"""Keeps stand-ins from live services. A replayed answer holds no real credential, and the agent would send it on."""

import base64
import re
from contextlib import suppress

from samerun_cassettes.model import Call, Headers, Request, header
from samerun_cassettes.model_calls import is_model_call
from samerun_cassettes.privacy.known_values import PLACEHOLDER
from samerun_cassettes.privacy.stand_ins import BASE64_PLACEHOLDER

_SIGNS_IN = re.compile(rb"(?i)token|log.?in|sign.?in|auth(?!ori[sz]ations?\b)|credential|secret.?value|assume.?role")


def _has_stand_in(data: bytes) -> bool:
    return PLACEHOLDER in data or BASE64_PLACEHOLDER.rstrip(b"=") in data


def _in_header(value: str) -> bool:
    data = value.encode(errors="replace")
    if data[:6].lower() == b"basic ":
        with suppress(ValueError):
            data = base64.b64decode(data[6:])
    return _has_stand_in(data)


def gives_stand_in(call: Call) -> bool:
    answer = call.response
    if answer is None or is_model_call(call.request):
        return False
    return _has_stand_in(answer.body) or any(_in_header(value) for _, value in answer.headers)


def fetches_credential(call: Call) -> bool:
    """Whether that is what the call is for, so that making it again does no harm.

    A payment's answer may hold a secret or set a cookie too, and must never be made again for that.
    """
    request = call.request
    if not (call.response and gives_stand_in(call)):
        return False
    if request.method == "GET" and _has_stand_in(call.response.body):
        return True
    action = re.search(rb"(?:^|&)Action=(\w+)", request.body[:4096])  # as AWS's older services name it
    purpose = f"{request.path} {header(request.headers, 'x-amz-target')} ".encode(errors="replace")
    return b"grant_type" in request.body[:4096] or bool(_SIGNS_IN.search(purpose + (action[1] if action else b"")))


def without_stand_in_cookies(headers: Headers) -> Headers:
    """Many services set a cookie on every answer, and work without it."""
    kept = []
    for name, value in headers:
        if name.lower() == "cookie" and _in_header(value):
            if value := "; ".join(one.strip() for one in value.split(";") if not _in_header(one)):
                kept.append((name, value))
        else:
            kept.append((name, value))
    return tuple(kept)


def has_stand_in(request: Request) -> bool:
    """A prompt may quote a tool's answer that had one. That is text to the model, and opens nothing."""
    headers = without_stand_in_cookies(request.headers)
    if _has_stand_in(request.url.encode(errors="replace")) or any(_in_header(value) for _, value in headers):
        return True
    return _has_stand_in(request.body) and not is_model_call(request)
