"""What samerun relies on inside mitmproxy: the targets of its patches, and the words of some messages."""

import re
import socket
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import httpx
import pytest
from mitmproxy import http

from samerun_addons.engine import patches
from samerun_cassettes.errors import SamerunError
from tests.addons.test_back_pressure import Forwarder
from tests.clients.http2 import Http2Service

ROOT = Path(__file__).parents[2]
HTTP = "mitmproxy.proxy.layers.http"


@pytest.mark.parametrize(
    ("patch", "target"),
    [
        (patches.mend_protocols, f"{HTTP}.HttpLayer.make_stream"),
        (patches._take_any_path, "mitmproxy.net.http.http1.read_request_head"),
        (patches._take_any_name, "mitmproxy.net.http.url.parse_authority"),
        (patches._take_hints_and_trailers, f"{HTTP}._http1.ChunkedReader"),
        (patches._outlive_goaway, f"{HTTP}.Http2Client"),
        (patches._bound_buffers, f"{HTTP}.Http2Server"),
        (patches.tune_embedded, "mitmproxy.http.MessageData"),
        (patches._keep_http1_for_http2, f"{HTTP}.Http1Client"),
        (patches._know_connections_by_identity, "mitmproxy.connection.Connection"),
        (patches._find_headers_quickly, "mitmproxy.http.Headers"),
    ],
)
def test_a_patch_whose_target_is_gone_names_it(monkeypatch, patch, target):
    monkeypatch.delattr(target)
    with pytest.raises(SamerunError, match=rf"^samerun cannot run on mitmproxy \d.*{target}.*is not there"):
        patch()


@pytest.mark.parametrize(
    ("patch", "owner", "name"),
    [
        (patches._outlive_goaway, "h2.connection.H2Connection", "_frame_dispatch_table"),
        (patches._bound_buffers, f"{HTTP}._http2.Http2Client", "our_stream_id"),
        (patches._bound_buffers, f"{HTTP}._http_h2.BufferedH2Connection", "stream_buffers"),
    ],
)
def test_an_attribute_that_is_no_longer_set_is_missed(monkeypatch, patch, owner, name):
    monkeypatch.setattr(f"{owner}.__init__", lambda self: None)
    with pytest.raises(SamerunError, match=f"{owner}.{name}, which"):
        patch()


def test_a_module_to_leave_out_must_be_one_of_mitmproxys(monkeypatch):
    monkeypatch.setattr(patches, "_UNUSED", ("mitmproxy.proxy.layers.renamed",))
    with pytest.raises(SamerunError, match=r"layers\.renamed, which"):
        patches.tune_embedded()


def command_after(prelude, *arguments, **options):
    code = f"import atexit, sys; from samerun.cli import main; {prelude}; main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)


def test_help_does_not_import_mitmproxy():
    done = command_after("sys.modules['mitmproxy'] = None", "--help")
    assert (done.returncode, done.stderr, "replay" in done.stdout) == (0, "", True)


def test_a_command_on_a_mitmproxy_that_does_not_fit_stops_with_a_sentence(samerun):
    prelude = "import h2.connection; h2.connection.H2Connection.__init__ = lambda self: None"
    done = command_after(prelude, "replay", samerun.cassette(), "--", "true", cwd=samerun.folder)
    assert (done.returncode, "Traceback" in done.stderr) == (125, False)
    assert "samerun cannot run on mitmproxy" in done.stderr


def test_every_package_that_the_product_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *(one for extra in project["optional-dependencies"].values() for one in extra)]
    declared = {re.split(r"[^\w-]", one)[0] for one in wanted} | {"pytest"}  # only pytest loads the plugin
    imported = set()
    for path in [path for root in ("proxy", "addons", "cassettes") for path in (ROOT / root).rglob("*.py")]:
        imported.update(
            re.findall(r"^ *(?:from (?=\S+ import )|import (?=[\w.]+(?: as \w+)?$))(\w+)", path.read_text(), re.M)
        )
    foreign = {name for name in imported - sys.stdlib_module_names if not name.startswith("samerun")}
    owners = packages_distributions()
    assert "h11" in foreign
    assert {owners[name][0].lower().replace("_", "-") for name in foreign} <= declared


def test_a_bad_request_line_is_reported_as_garbled(proxies):
    garbled = []
    with (
        proxies.serving(Forwarder(), on_garbled=lambda: garbled.append(True)) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port), 20) as connection,
    ):
        connection.sendall(b"GET a b c d\r\n\r\n")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 400")
    assert garbled == [True]


def failed_call(proxies, url, **options):
    with proxies.recording() as proxy, pytest.raises(httpx.TransportError):
        proxy.client(**options).post(url, content=b"a")
    return proxy


def error_of(proxy):
    """A shape keeps one word of it, such as "certificate", "closed", "reset" or "refused"."""
    return proxy.cassette.calls[0].error.lower()


def test_a_certificate_that_does_not_verify_is_known_by_its_message(proxies, services):
    services.certificate_for = "other.test"
    proxy = failed_call(proxies, "https://tool.test/")
    assert "the certificate of tool.test did not verify" in proxy.addon.notes[0]
    assert "certificate" in error_of(proxy)


def test_a_connection_that_the_service_closes_is_known_by_its_message(proxies, services):
    services.routes["/"] = lambda handler: handler.cut()
    proxy = failed_call(proxies, "https://tool.test/")
    assert ("closed" in error_of(proxy), proxy.addon.notes) == (True, [])


@pytest.fixture
def http2_service(trust):
    service = Http2Service(trust)
    yield service
    service.stop()


GRPC = {"http2": True, "headers": {"content-type": "application/grpc"}}


def test_a_grpc_stream_that_the_service_resets_is_reset(proxies, http2_service):
    assert "reset" in error_of(failed_call(proxies, f"{http2_service.url}/reset", **GRPC))


def test_a_grpc_stream_that_the_service_turns_away_is_unavailable(proxies, http2_service):
    with proxies.recording() as proxy:
        answer = proxy.client(**GRPC).post(f"{http2_service.url}/retire-first", content=b"a")
    assert (answer.headers["grpc-status"], "refused" in error_of(proxy)) == ("14", True)


def test_headers_are_found_as_mitmproxy_finds_them():
    headers = http.Headers([(b"A", b"1"), (b"b", b"\xff"), (b"a", b"2")])
    assert (headers["a"], headers.get(b"A"), headers.get_all("B")) == ("1, 2", "1, 2", ["\udcff"])
    assert ("B" in headers, "c" in headers, headers.get("c", "none")) == (True, False, "none")
    assert http.Headers(content_type="a")["content-type"] == "a"
