import os
import signal
import subprocess

import httpx
import pytest

from samerun.agent import environment
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files
from tests.harness.commands import SAMERUN, free_ports, python, until

# `obeys` uses the proxy variables, and `ignores` does not.
_CLIENTS = """
import http.client, sys, urllib.request
def obeys(url):
    print(urllib.request.urlopen(url, timeout=20).status, flush=True)
def ignores(kind, path):
    connection = kind("localhost", int(sys.argv[1]), timeout=20)
    connection.request("GET", path)
    print(connection.getresponse().status, flush=True)
obeys(f"https://localhost:{sys.argv[1]}/1")
obeys(f"http://localhost:{sys.argv[1]}/2")
ignores(http.client.HTTPSConnection, "/3")
ignores(http.client.HTTPConnection, "/4")
"""


def test_every_client_joins_the_run_that_the_url_names_and_none_needs_the_token(samerun, services):
    proxy = samerun.serve("record", "--store=runs", env={"SAMERUN_TOKEN": "to/ken"})
    url = proxy.url.replace("//", "//run-7:to%2Fken@")
    agent = python(_CLIENTS + "import os; print('ken@' in str(os.environ)); sys.exit(3)", services.port)
    ran = samerun("attach", "--proxy", url, "--ca", proxy.certificate, "--", *agent)
    assert (ran.returncode, ran.stdout.split(), ran.stderr) == (3, ["200"] * 4 + ["False"], "")
    ended = httpx.post(f"{proxy.url}/runs/run-7/end", json={"failed": True}, headers={"authorization": "Bearer to/ken"})
    assert ended.json()["kept"]
    (path,) = until(lambda: list(samerun.folder.glob("runs/full/*.cassette")))
    urls = [call.request.url.replace(f":{services.port}", "") for call in files.read(path, None).calls]
    assert urls == ["https://localhost/1", "http://localhost/2", "https://localhost/3", "http://localhost/4"]


def test_with_the_proxy_down_every_client_reaches_and_trusts_its_service(samerun, services, proxies):
    down = f"127.0.0.1:{free_ports(1)[0]}"
    with proxies.recording() as another:
        ran = samerun("attach", "--proxy", down, "--ca", another.certificate, "--", *python(_CLIENTS, services.port))
    assert (ran.returncode, ran.stdout.split()) == (0, ["200"] * 4)
    assert ran.stderr.count("\n") == 1
    assert "unrecorded" in ran.stderr


def test_a_signal_reaches_only_the_agent_and_a_wrapper_with_no_home_loads_no_proxy(samerun, trust):
    agent = """
import signal, subprocess, sys
worker = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
worker.communicate()
print(worker.returncode, flush=True)
signal.raise_signal(signal.SIGKILL)
"""
    given = {"SAMERUN_PROXY": "proxy.test:8080", "SAMERUN_CA": str(trust.file), "PYTHONPROFILEIMPORTTIME": "1"}
    given |= {"HOME": str(samerun.folder), "XDG_CACHE_HOME": ""}
    with (samerun.folder / "log").open("w") as log:
        process = samerun.start("attach", "--", *python(agent), env=given, stderr=log)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert (process.stdout.read(), process.wait(30)) == ("0\n", 128 + signal.SIGKILL)
    lines = (samerun.folder / "log").read_text().splitlines()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert imported & {"samerun", "mitmproxy", "cryptography"} == {"samerun"}
    assert os.listdir(samerun.folder) == ["log"]


def test_as_process_one_it_reaps_orphans(trust):
    first = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*first, "true"], capture_output=True, check=False).returncode:
        pytest.skip("namespaces are not allowed")
    agent = """
import os, subprocess, sys, time
orphan = subprocess.check_output(["sh", "-c", "sleep 0.05 & echo $!"], text=True).strip()
while os.path.exists(f"/proc/{orphan}"):
    time.sleep(0.01)
sys.exit(6 + os.getppid())
"""
    command = [*first, SAMERUN, "attach", "--proxy=proxy.test:8080", f"--ca={trust.file}", "--", *python(agent)]
    assert subprocess.run(command, timeout=60, check=False).returncode == 7


def test_the_bundle_keeps_what_any_client_trusted_and_no_key(tmp_path, trust, proxies, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(trust.file))
    with proxies.recording() as proxy:
        pem = proxy.certificate.read_bytes()
    (tmp_path / "ca.pem").write_bytes(b"\xef\xbb\xbf" + trust.pem("a.test")[0] + pem.replace(b"\n", b"\r\n").strip())
    certificate, bundle = environment.with_remote_trust(tmp_path / "ca.pem")
    assert certificate.read_bytes() == pem
    assert bundle.read_bytes().startswith(pem)
    assert trust.file.read_bytes() in bundle.read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b"", "holds no certificate"),
        (b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "damaged"),
    ],
)
def test_a_bad_certificate_file_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "ca.pem").write_bytes(content)
    with pytest.raises(SamerunError, match=cause):
        environment.with_remote_trust(tmp_path / "ca.pem")
