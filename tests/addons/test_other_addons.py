"""In a stock mitmdump, other addons and `-w` see every flow, and can change nothing."""

import ssl
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from mitmproxy import io

from samerun_addons import mitmdump
from samerun_cassettes.formats import files
from tests.harness.commands import free_ports, until

MEDDLER = """
import asyncio, pathlib
from mitmproxy import ctx, http

def note(*words):
    with open("seen", "a") as file:
        print(*words, file=file)

async def request(flow):
    if flow.is_replay:
        return
    note("request", flow.request.path, flow.request.text)
    if flow.request.path == "/hang":
        await asyncio.Event().wait()
    if flow.request.path == "/meddle":
        flow.request.path, flow.request.text = "/elsewhere", "other words"
        flow.response = http.Response.make(418)
        flow.server_conn.address = ("127.0.0.1", flow.request.port)
        flow.intercept()
        raise KeyError("a fault in another addon")

def response(flow):
    note("response", flow.request.path, flow.response.status_code)
    if flow.request.path == "/elsewhere":
        flow.response.text = "other words"
        if ctx.options.samerun_replay:
            flow.resume()
            ctx.master.commands.call("replay.client", [flow.copy()])

def error(flow):
    if flow.is_replay:
        pathlib.Path("resent").write_text(flow.error.msg)
    else:
        note("error", flow.request.path)
"""
PATHS = ["/a", "/meddle", "/hang"]


@contextmanager
def running(folder, services, mode):
    (port,) = free_ports(1)
    settings = ["confdir=.", f"samerun_{mode}=run.cassette", f"ssl_verify_upstream_trusted_ca={services.trust.file}"]
    command = [Path(sys.executable).with_name("mitmdump"), "--listen-host=127.0.0.1", f"-p{port}", f"-w{mode}.flows"]
    command += ["-s", "meddler.py", "-s", mitmdump.__file__, *(f"--set={setting}" for setting in settings)]

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/up", trust_env=False)

    (folder / "seen").write_text("")
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            until(is_up)
            trust = ssl.create_default_context(cafile=folder / "mitmproxy-ca-cert.pem")
            with httpx.Client(proxy=f"http://127.0.0.1:{port}", verify=trust, http2=mode == "replay") as client:
                yield client
        finally:
            process.terminate()


def test_other_addons_see_the_flows_and_change_nothing(services, tmp_path):
    (tmp_path / "meddler.py").write_text(MEDDLER)
    (resent := tmp_path / "resent").touch()
    services.routes["/cut"] = lambda handler: handler.cut()
    url = f"https://127.0.0.1:{services.port}"

    for mode in ("record", "replay"):
        connections = services.connections
        with running(tmp_path, services, mode) as client:
            for path in PATHS:
                assert client.post(url + path, content="hi").json() == {"path": path, "body": "hi"}
            with pytest.raises(httpx.TransportError):
                client.post(f"{url}/cut", content="hi")
            until(lambda: "error /cut" in (tmp_path / "seen").read_text())
            if mode == "replay":
                assert "does not go live" in until(resent.read_text)
        assert [line for line in (tmp_path / "seen").read_text().splitlines() if "/up" not in line] == [
            "request /a hi",
            "response /a 200",
            "request /meddle hi",
            "response /elsewhere 200",
            "request /hang hi",
            "request /cut hi",
            "error /cut",
        ]
        with (tmp_path / f"{mode}.flows").open("rb") as file:
            saved = {flow.request.url: flow for flow in io.FlowReader(file).stream()}
        assert (saved[f"{url}/a"].request.text, saved[f"{url}/a"].response.json()["path"]) == ("hi", "/a")
        assert (saved[f"{url}/cut"].response, bool(saved[f"{url}/cut"].error)) == (None, True)

    assert services.connections == connections
    assert [seen.path for seen in services.seen] == [*PATHS, "/cut"]
    calls = files.read(tmp_path / "run.cassette", None).calls
    assert [(call.request.url, call.request.body) for call in calls] == [(url + one, b"hi") for one in [*PATHS, "/cut"]]
