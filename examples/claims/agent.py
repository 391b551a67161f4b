"""Triage a property claim: read its documents, price the repair, and decide what to pay.

python agent.py CLM-91077
"""

import argparse
import json
import os
import ssl
import sys
import urllib.error
import urllib.request
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import anthropic

MODEL = "claude-sonnet-5"
API_VERSION = "2023-06-01"  # pinned, or an upgrade of the SDK would change what every request means
MAX_TURNS = 7
PROMPT = (
    "You triage property claims. Read each damage report and price its repair. "
    "Pay the total less the policy's excess, and decline if the policy has lapsed. End with decide_claim."
)
RETRY = "That is not a decision. Call decide_claim."


def tool(name, description, **fields):
    properties = {field: {"type": kind} for field, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields)}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    tool("fetch_claim", "Get a claim and its document ids.", claim="string"),
    tool("ocr_document", "Read a scanned document.", document="string"),
    tool("estimate_repair", "Price a repair by square feet.", material="string", area="number"),
    tool("decide_claim", "Give the decision.", payout="number", reason="string"),
]


class BadDecision(Exception):
    """The model decided something that must not reach the ledger."""


class Agent:
    def __init__(self, prompt=PROMPT, min_confidence=0.0):
        self.prompt = prompt
        self.min_confidence = min_confidence
        self.client = anthropic.Anthropic(default_headers={"anthropic-version": API_VERSION})
        self.opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=ssl.create_default_context()))

    def triage(self, claim):
        """One line that says what becomes of the claim."""
        messages = [{"role": "user", "content": f"Triage claim {claim}."}]
        for _ in range(MAX_TURNS):
            answer = self.client.messages.create(
                model=MODEL, max_tokens=1024, system=self.prompt, tools=TOOLS, messages=messages
            )
            messages.append({"role": "assistant", "content": answer.content})
            if answer.stop_reason != "tool_use":
                messages.append({"role": "user", "content": RETRY})
                continue

            results = []
            for use in [block for block in answer.content if block.type == "tool_use"]:
                if use.name == "decide_claim":
                    return settle(use.input)
                result = self.call(use.name, use.input)
                if result.get("confidence", 1) < self.min_confidence:
                    return f"referred to a person: a scan was read at confidence {result['confidence']}"
                results.append({"type": "tool_result", "tool_use_id": use.id, "content": json.dumps(result)})
            messages.append({"role": "user", "content": results})
        return f"referred to a person: no decision in {MAX_TURNS} turns"

    def call(self, name, arguments):
        if name == "fetch_claim":
            request = urllib.request.Request(f"https://claims.test/claims/{quote(arguments['claim'], safe='')}")
        else:
            url = {"ocr_document": "https://ocr.test/read", "estimate_repair": "https://estimates.test/estimates"}[name]
            request = urllib.request.Request(url, json.dumps(arguments).encode(), {"content-type": "application/json"})
        try:
            with self.opener.open(request, timeout=30) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                if error.code >= 500:
                    raise
                return json.load(error)  # a wrong id or material is the model's to deal with


def settle(decision):
    payout = Decimal(str(decision["payout"]))
    if payout < 0:
        raise BadDecision(f"negative payout {payout:.2f} ({decision['reason']})")
    return f"pay {payout:.2f} ({decision['reason']})"


def run(agent, claim):
    """Whether the claim was dealt with, and the line to show for it."""
    try:
        return True, f"{claim}: {agent.triage(claim)}"
    except (BadDecision, anthropic.APIError, OSError) as error:
        return False, f"{claim}: failed: {error}"


def web_service(agent, port):
    """A server on which `POST /triage/CLAIM` is one run."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if not self.path.startswith("/triage/"):
                return self.send_error(404, "POST /triage/CLAIM is the only route")
            passed, line = run(agent, unquote(self.path.removeprefix("/triage/")))
            body = json.dumps({"result" if passed else "error": line}).encode()
            self.send_response(200 if passed else 500)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main(argv=None):
    parser = argparse.ArgumentParser(description="Triage a property claim.")
    work = parser.add_mutually_exclusive_group(required=True)
    work.add_argument("claim", nargs="?", help="a claim id, such as CLM-91077")
    work.add_argument("--serve", type=int, metavar="PORT", help="answer POST /triage/CLAIM on this loopback port")
    parser.add_argument("--min-confidence", type=float, default=0.0, help="refer a claim with a scan read below this")
    parser.add_argument("--prompt", default=os.environ.get("CLAIMS_PROMPT") or PROMPT, help="or set CLAIMS_PROMPT")
    options = parser.parse_args(argv)

    agent = Agent(options.prompt, options.min_confidence)
    if options.serve is not None:
        return web_service(agent, options.serve).serve_forever()
    passed, line = run(agent, options.claim)
    print(line, file=sys.stdout if passed else sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
