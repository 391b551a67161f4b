"""`samerun keep`: asks a recording proxy for a run that it would let go."""

import json
import os
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, unquote, urlsplit

from samerun_cassettes.errors import SamerunError, reason


def run(proxy: str, run_id: str) -> str:
    """Gives what to tell the user. The request goes straight to the proxy, whatever HTTP_PROXY says."""
    try:
        url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme != "http" or not url.hostname:
            raise ValueError
        connection = HTTPConnection(url.hostname, url.port or 80, timeout=30)
    except (ValueError, HTTPException) as error:
        raise SamerunError("--proxy is not a URL like http://127.0.0.1:8080") from error
    where = f"{connection.host}:{connection.port}"
    token = unquote(url.password or "") or os.environ.get("SAMERUN_TOKEN", "").strip()
    try:
        headers = {"authorization": f"Bearer {token}".encode()} if token else {}
        connection.request("POST", f"/runs/{quote(run_id, safe='', errors='replace')}/keep", b"", headers)
        response = connection.getresponse()
        answer = dict(json.loads(response.read(1 << 16)))
    except OSError as error:
        raise SamerunError(f"cannot reach the proxy at {where}: {reason(error)}") from error
    except (HTTPException, ValueError, TypeError) as error:
        raise SamerunError(f"{where} does not answer as `samerun serve record` does") from error
    finally:
        connection.close()
    if response.status == 202:
        return f"the proxy has been asked for run {run_id!r}, and is writing it; the store lists it once it is kept"
    if response.status != 200:
        raise SamerunError(f"cannot keep run {run_id!r}: {answer.get('error', response.status)}")
    if not answer.get("kept"):
        raise SamerunError(f"cannot keep run {run_id!r}: its tier is none, or it was dropped; the proxy's log says")
    if answer.get("in_flight"):
        return f"run {run_id!r} will be kept when it ends"
    lacking = f", without {answer['lost']} of its calls" if answer.get("lost") else ""
    return f"run {run_id!r} is kept{lacking}"
