"""Write the forty synthetic cassettes: python -m examples.claims.generate

Each is one real run of the agent against the stand-ins, cut down to the fields that matter. What a request repeats from
an earlier call is a YAML alias.
"""

import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import yaml

from . import agent
from .standins.claims import GENERATED
from .standins.gateway import Gateway
from .standins.routes import answer

FOLDER = Path(__file__).with_name("cassettes")


class _Witness(Gateway):
    """Answers with ids that are the same every time, and keeps each call."""

    def __init__(self, folder):
        super().__init__(folder)
        self.calls = []

    def answer(self, method, url, body):
        status, value = answer(method, url, body)
        self.calls.append((method, url, json.loads(body) if body else None, status, value))
        return status, value


def cassettes():
    """The text of each cassette, by its file name."""
    texts = {}
    with tempfile.TemporaryDirectory() as folder, _Witness(folder) as witness:
        with mock.patch.dict(os.environ, witness.environment):
            triage = agent.Agent()
        with triage.client:
            for claim, kind in GENERATED.items():
                witness.calls.clear()
                passed, _ = agent.run(triage, claim)
                texts[f"{claim}.yaml"] = _cassette({"claim": claim, "kind": kind}, 0 if passed else 1, witness.calls)
    return texts


def _cassette(labels, exit_code, calls):
    lines = ["samerun: 1", f"labels: {_flow(labels)}", f"outcome: {{exit_code: {exit_code}}}", "calls:"]
    sent = 0
    for method, url, body, status, value in calls:
        request = {"method": method, "url": url}
        if url.startswith("https://provider.test/"):
            lines += _model_request(request, body, sent)
            sent = len(body["messages"])
            result = f"{{stop_reason: {value['stop_reason']}, content: &c{sent} {_flow(value['content'])}}}"
        else:
            lines.append(f"- request: {_flow(request | {'json': body} if body else request)}")
            result = _flow(value)
        lines.append(f"  response: {{status: {status}, json: {result}}}")
    return "\n".join(lines) + "\n"


def _model_request(request, body, sent):
    """`sent` messages were in the request before this one, whose answer is the next message."""
    newest = f"&m{len(body['messages']) - 1} {_flow(body['messages'][-1])}"
    if sent:
        history = [f"*m{number}" for number in range(sent)] + [f"&m{sent} {{role: assistant, content: *c{sent}}}"]
        return [f"- request: {{<<: *post, json: {{<<: *ask, messages: [{', '.join(history)},", f"    {newest}]}}}}"]
    return [
        "- request:",
        f"    <<: &post {_flow(request | {'headers': {'anthropic-version': agent.API_VERSION}})}",
        "    json:",
        "      <<: &ask",
        *[f"        {key}: {_flow(body[key])}" for key in sorted(body.keys() - {"messages", "tools"})],
        "        tools:",
        *[f"        - {_flow(tool)}" for tool in body["tools"]],
        f"      messages: [{newest}]",
    ]


def _flow(value):
    """The value as YAML on one line."""
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10_000).strip()[1:-1]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in cassettes().items():
        (FOLDER / name).write_text(text)
