"""Inputs to start from: the project's own samples, and the corpus where it lies beside the checkout."""

import gzip
import io
import json
import re
import zlib
from functools import cache
from pathlib import Path

import brotli
import zstandard

from samerun_cassettes.config import Config
from samerun_cassettes.formats import editable, files, har, lines
from samerun_cassettes.model import Call, Cassette, Message, Piece, Request, Response, Run
from samerun_cassettes.syntax import yamltext
from tests.harness.corpus import CORPUS

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests/cassettes/formats/samples/version-1.yaml"
LARGEST = 12_000

_APART = b"\x1e"


def packed(call):
    """A call as bytes, any change of which is still a call."""
    request, response = call.request, call.response or Response(200)
    heads = ["\n".join(map(":".join, side.headers)).encode("latin-1") for side in (request, response)]
    target = request.url.split("/", 3)[3:] or [""]
    fields = [target[0].encode(), heads[0], request.body, heads[1], response.body]
    return _APART.join([field.replace(_APART, b"") for field in fields + [one.data for one in call.messages]])


def unpacked(data):
    target, asked, sent, answered, body, *messages = data.split(_APART) + [b""] * (4 - data.count(_APART))
    asked, answered = (
        tuple(line.decode("latin-1").partition(":")[::2] for line in head.splitlines()) for head in (asked, answered)
    )
    url = "https://a.test/" + re.sub(rb"[^!-~]|#", b"", target).decode()
    pieces = tuple(Piece(0.0, len(body[at : at + 50])) for at in range(0, len(body), 50))
    return Call(
        Request("POST" if sent else "GET", url, asked, sent),
        Response(200, answered, body, pieces=pieces),
        messages=tuple(Message(("agent", "service")[n % 2], "binary", one) for n, one in enumerate(messages)),
    )


def _small(seeds):
    return [seed for seed in dict.fromkeys(seeds) if len(seed) <= LARGEST]


def _one_line(tree):
    return json.dumps(tree, separators=(",", ":"), default=lambda data: data.decode("latin-1")).encode()


@cache
def _runs():
    """The sample whole, and the first calls of every other recording, each as a run."""
    paths = [SAMPLE, ROOT / "examples/claims/incident.cassette", *sorted(CORPUS.glob("*/*"))]
    whole = [files.read(path, Config()) for path in paths]
    return [whole[0], *[Cassette(Run("r", "2026-01-31T09:30:00Z"), [call]) for run in whole for call in run.calls[:3]]]


def calls():
    return _small(packed(call) for run in _runs() for call in run.calls)


def cassettes():
    written = [io.BytesIO() for _ in _runs()[:12]]
    for file, run in zip(written, _runs(), strict=False):
        lines.write(file, run)
    return _small(file.getvalue() for file in written)


def cassette_lines():
    plain = [zstandard.ZstdDecompressor().decompressobj().decompress(data) for data in cassettes()]
    return _small(re.sub(rb',"crc":"\w+"', b"", data) for data in plain)


def yaml_files():
    texts = [editable.dump(run) for run in _runs()[:12]]
    texts += re.findall(rb"```yaml\n(.*?)```", (ROOT / "docs/format.md").read_bytes(), re.DOTALL)
    return _small([*texts, *[_one_line(yamltext.load(text)) for text in texts]])


def har_files():
    own = [json.loads(har.dump(run)) for run in _runs()[:4]]
    logs = [tree["log"] for tree in own + [json.loads(path.read_bytes()) for path in sorted(CORPUS.glob("har/*"))]]
    foreign = [
        {"log": {"creator": log.get("creator"), "entries": [entry | {"_samerun": None}]}}
        for log in logs
        for entry in log["entries"][:4]
    ]
    return _small(map(_one_line, own + foreign))


def vcr_files():
    texts = [path.read_bytes() for path in sorted(CORPUS.glob("vcr/*")) if path.suffix != ".gz"]
    for call in _runs()[0].calls:
        request, response = call.request, call.response or Response(200)
        asked = {"method": request.method, "uri": request.url, "headers": dict(request.headers), "body": request.body}
        answer = {"status": {"code": 200}, "headers": dict(response.headers), "body": {"string": response.body}}
        texts.append(yamltext.dump({"interactions": [{"request": asked, "response": answer}]}).encode())
    return _small([*texts, *[_one_line(yamltext.load(text)) for text in _small(texts)]])


def streams():
    codings = {b"": bytes, b"gzip": gzip.compress, b"deflate": zlib.compress, b"br": brotli.compress}
    codings |= {b"zstd": zstandard.compress, b"gzip, br": lambda body: brotli.compress(gzip.compress(body))}
    bodies = [call.response.body[:1500] for run in _runs() for call in run.calls if call.response]
    return _small(name + b"\n" + code(body) for body in bodies for name, code in codings.items())


def configurations():
    pages = b"".join(path.read_bytes() for path in sorted(ROOT.glob("docs/*.md")))
    texts = re.findall(rb"```yaml\n((?:hosts|secrets|shape|store):.*?)```", pages, re.DOTALL)
    texts.append(b"{hosts: {'*': {ignore: ['$..[?@.a>1 || match(@.id, \"a.*\")]', '$.*[0:2]'], bind: [$..id]}}}")
    texts.append(b"{secrets: {fields: ['$.*[?length(@)>1]']}, shape: {keep: [$..id], routes: [/*/*]}}")
    return [*texts, *[_one_line(yamltext.load(text)) for text in texts]]
