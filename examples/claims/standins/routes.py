"""What each service answers, with no I/O."""

import json
from urllib.parse import unquote, urlsplit

from .claims import CLAIMS, RATES, SCANS, SMUDGED
from .provider import create_message

HOSTS = ("provider.test", "claims.test", "ocr.test", "estimates.test")


def answer(method, url, body=b"", *, redeployed=False, nonce=""):
    """The status and the JSON value that answer a request. `nonce` goes into the provider's ids."""
    parts = urlsplit(url)
    try:
        match method, parts.hostname, parts.path.split("/")[1:]:
            case "POST", "provider.test", ["v1", "messages"]:
                return 200, create_message(json.loads(body), nonce)
            case "GET", "claims.test", ["claims", claim]:
                return _fetch_claim(unquote(claim))
            case "POST", "ocr.test", ["read"]:
                return _read(json.loads(body)["document"], redeployed)
            case "POST", "estimates.test", ["estimates"]:
                return _estimate(**json.loads(body))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return 400, {"error": f"the stand-in cannot follow this request: {error!r}"}
    return 404, {"error": "no such route"}


def _fetch_claim(claim):
    return (200, CLAIMS[claim]) if claim in CLAIMS else (404, {"error": "no such claim"})


def _read(document, redeployed):
    if document not in SCANS:
        return 404, {"error": "no such document"}
    scan = SCANS[document]
    if not scan:
        return 422, {"error": "no text found"}
    if document in SMUDGED and not redeployed:
        return 200, {**scan, "area": scan["area"] // 10, "confidence": SMUDGED[document]}
    return 200, scan


def _estimate(material, area):
    if material not in RATES:
        return 422, {"error": f"no rate for {material}"}
    return 200, {"cost": round(area * RATES[material], 2)}
