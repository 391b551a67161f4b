import json

import msgspec

from samerun_cassettes.config import Config
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Call, Cassette, Request, Response, Run


def test_a_divergence_from_an_old_run_quotes_no_credential_that_only_newer_defaults_know():
    def request(secret, word):
        body = {"WebIdentityToken": secret, "note": f"{word} postgres://me:{secret}@db.test"}
        return Request("POST", f"https://sts.test/?WebIdentityToken={secret}", (), json.dumps(body).encode())

    old = Cassette(Run("id", defaults=1), [Call(request("Zq81xMarkerOld0Kp3v", "read"), Response(200))])
    found = Matcher(old, Config()).ask(request("Zq81xMarkerNew0Kp3v", "write"))
    assert {"$.WebIdentityToken", "$.note"} <= {difference.path for difference in found.differences}
    assert b"write" in msgspec.json.encode(found)
    assert b"Marker" not in msgspec.json.encode(found)
