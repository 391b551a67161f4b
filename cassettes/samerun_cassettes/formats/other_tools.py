"""Names the tool behind a file that cannot be read, and the way on."""

import re
import shlex

_FLOWS = re.compile(rb"\d{2,12}:\d{1,3}:[a-z_]+[;,]|\d{2,12}:\d+:.*?7:version[;,]", re.DOTALL)
_SIGNS = {
    "Keploy": rb"version: api\.keploy\.io",
    "WireMock": rb'"(?:mappings|urlPath|urlPattern|bodyPatterns)"\s*:',
    "nock": rb'"scope"\s*:\s*"http',
    "Postman": rb"schema\.getpostman\.com|_postman_id",
    "Hoverfly": rb'"pairs"\s*:',
    "govcr": rb'"Tracks"\s*:',
    "ExVCR": rb'"request_body"\s*:',
    "a packet capture": rb"\A(?:\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n)",
}


def refuse_flows(start: bytes, name: str) -> None:
    """Only mitmproxy can bring its own older files up to date, so the export is left to it."""
    if _FLOWS.match(start):
        source, target = shlex.quote(name), shlex.quote(f"hardump={name}.har")
        raise ValueError(
            f"it is a mitmproxy flow file; export it as HAR with: mitmdump -q -n -r {source} --set {target}"
        )


def hint(start: bytes) -> str:
    """The end of a message about a file that starts so; empty if no tool is recognised."""
    for tool, sign in _SIGNS.items():
        if re.search(sign, start):
            return (
                f". It looks like a file from {tool}, which samerun does not read: export HAR, or record the run anew"
            )
    return ""
