import httpx

from samerun_cassettes.formats import files
from tests.harness.commands import free_ports, python, until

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
