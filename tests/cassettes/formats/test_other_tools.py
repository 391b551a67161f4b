import json
import shlex
import shutil
import subprocess

import pytest
from mitmproxy import io
from mitmproxy.test import tflow

from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import files

RUBY = """---
http_interactions:
- request: {method: get, uri: "https://tool.test/", body: {encoding: US-ASCII, base64_string: ''}}
  response:
    status: {code: 200, message: !binary T0s=}
    headers:
      !binary "eC1pZA==": [!binary MQ==]
    body:
      encoding: ASCII-8BIT
      string: !binary |-
        /wAB
"""
RUBY_1 = """---
- !ruby/struct:VCR::HTTPInteraction
  request: !ruby/struct:VCR::Request
    method: :get
    uri: https://tool.test/
  response: !ruby/struct:VCR::Response
    status: !ruby/struct:VCR::ResponseStatus {code: 200, message: OK}
    headers: {x-id: ["1"]}
    body: !binary /wAB
"""
GO = """---
version: %d
interactions:
- request: {body: "", form: {}, headers: {}, url: "https://tool.test/", method: GET, %s}
  response: {body: !!binary /wAB, headers: {X-Id: ["1"]}, status: 200 OK, code: 200, duration: 1.5ms}
"""


def read(path, text):
    path.write_text(text)
    return files.read(path, None)


@pytest.mark.parametrize("text", [RUBY, RUBY_1, GO % (1, ""), GO % (2, "proto: HTTP/1.1, host: tool.test")])
def test_ruby_and_go_cassettes_are_read_as_bytes(tmp_path, text):
    [call] = read(tmp_path / "a.yml", text).calls
    assert (call.request.method, call.request.url, call.request.body) == ("GET", "https://tool.test/", b"")
    assert (call.response.status, call.response.reason, call.response.body) == (200, "OK", b"\xff\0\1")
    assert [(name.lower(), value) for name, value in call.response.headers] == [("x-id", "1")]


def playwright(name):
    request = {"method": "POST", "url": "https://tool.test/", "postData": {"text": "", "_file": name}}
    response = {"status": 200, "content": {"size": 3, "_file": name}}
    return json.dumps({"log": {"entries": [{"request": request, "response": response}]}})


def test_playwrights_bodies_are_read_from_its_folder_or_zip_and_from_nowhere_else(tmp_path):
    folder = tmp_path / "har"
    folder.mkdir()
    (folder / "1.bin").write_bytes(b"\xff\0\1")
    beside = read(folder / "har.har", playwright("1.bin"))
    shutil.make_archive(tmp_path / "run", "zip", folder)
    for cassette in (beside, files.read(tmp_path / "run.zip", None)):
        assert [(call.request.body, call.response.body) for call in cassette.calls] == [(b"\xff\0\1",) * 2]
        assert not cassette.outcome.inexact
    (folder / "link").symlink_to(tmp_path / "run.zip")
    for name in ("../run.zip", str(tmp_path / "run.zip"), "link"):
        with pytest.raises(CassetteError, match="outside the HAR file's folder"):
            read(folder / "har.har", playwright(name))
    with pytest.raises(CassetteError, match=r"'2\.bin', which is not there"):
        read(folder / "har.har", playwright("2.bin"))


def test_the_command_that_is_printed_for_a_flow_file_gives_a_har_that_reads(tmp_path):
    path = tmp_path / "my flows"
    with path.open("wb") as file:
        io.FlowWriter(file).add(tflow.tflow(resp=True))
    with pytest.raises(CassetteError, match="mitmproxy flow file") as refusal:
        files.read(path, None)
    command = shlex.split(str(refusal.value).partition("with: ")[2])
    subprocess.run([*command, "--set", f"confdir={tmp_path}"], check=True, timeout=60)
    assert [call.response.body for call in files.read(tmp_path / "my flows.har", None).calls] == [b"message"]


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("Keploy", "version: api.keploy.io/v1beta1\n---\nkind: Http"),
        ("WireMock", '{"mappings": []}'),
        ("nock", '[{"scope": "https://tool.test:443"}]'),
        ("PHP-VCR", "- {request: {method: GET, url: 'https://tool.test/'}, response: {status: {code: 200}}}"),
    ],
)
def test_a_file_that_is_not_read_is_refused_by_its_tools_name(tmp_path, tool, text):
    with pytest.raises(CassetteError, match=f"{tool}.*record"):
        read(tmp_path / "a.yaml", text)
