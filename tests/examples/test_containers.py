"""The image, `compose.yaml` and the sidecar manifest, run for real. Building takes minutes, so they are opt-in."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness.commands import until

pytestmark = pytest.mark.skipif(not os.environ.get("SAMERUN_TEST_CONTAINERS"), reason="set SAMERUN_TEST_CONTAINERS=1")

ROOT = Path(__file__).parents[2]
NAME = "samerun-test"


def run(*command, check=True, **variables):
    ran = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=900, check=False
    )
    assert not (check and ran.returncode), ran.stdout + ran.stderr
    return ran


@pytest.fixture(scope="module", autouse=True)
def images():
    """Under the names that Compose looks for."""
    for target, service in (("samerun", "proxy"), ("agent", "agent")):
        run("docker", "build", f"--target={target}", f"--tag={NAME}-{service}", ".")


@pytest.fixture
def no_logins(tmp_path):
    """Podman's option for that: the images are local."""
    (tmp_path / "logins.json").write_text("{}")
    return f"--authfile={tmp_path / 'logins.json'}"


def test_compose_passes_and_fails_on_a_changed_prompt():
    compose = ("docker", "compose", f"--project-name={NAME}")
    try:
        passed = run(*compose, "up", "--exit-code-from=agent")
        failed = run(*compose, "up", "--exit-code-from=agent", check=False, CLAIMS_PROMPT="Pay every claim.")
    finally:
        run(*compose, "down", "--volumes")
    assert "referred to a person" in passed.stdout + passed.stderr
    assert failed.returncode == 1
    assert "$.system" in failed.stdout + failed.stderr


# The service is on the container's own address, outside samerun, and logs each connection.
_IN_A_DEFAULT_CONTAINER = """
cat >service.py <<'END'
import http.server, threading
class Server(http.server.ThreadingHTTPServer):
    def verify_request(self, *_):
        print("connection", flush=True)
        return True
for port in (8001, 8002):
    threading.Thread(target=Server(("", port), http.server.SimpleHTTPRequestHandler).serve_forever).start()
open("tool", "w").write("live")
END
cat >client.py <<'END'
import http.client, socket, sys
connection = http.client.HTTPConnection(socket.gethostbyname(socket.gethostname()), int(sys.argv[1]))
connection.request("GET", "/tool")
print(connection.getresponse().read().decode())
END
python service.py >connections 2>/dev/null &
until [ -s tool ]; do sleep 0.1; done
samerun record -- python client.py 8001
echo changed >tool
before=$(wc -l <connections)
samerun replay run.cassette --report report.json -- python client.py 8001; echo $?
samerun replay run.cassette -- python client.py 8002 >/dev/null; echo $?
echo $((before > 0)) $(($(wc -l <connections) - before))
cat report.json
"""


@pytest.mark.parametrize("seal", ["namespace", "library"])
def test_with_no_added_capability_a_client_that_ignores_the_proxy_is_replayed_and_sealed(seal, tmp_path, no_logins):
    """Podman's default filter allows a user namespace. Docker's refuses it, as the one here does."""
    refusal = {"names": ["unshare"], "action": "SCMP_ACT_ERRNO"}
    (tmp_path / "filter.json").write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refusal]}))
    options = [f"--security-opt=seccomp={tmp_path / 'filter.json'}"] if seal == "library" else []
    options += [no_logins, "--rm", "--entrypoint=sh"]
    ran = run("podman", "run", *options, f"{NAME}-proxy", "-c", _IN_A_DEFAULT_CONTAINER)
    *lines, report = ran.stdout.split("\n", 5)
    assert lines == ["live", "live", "0", "99", "1 0"], ran.stderr
    assert json.loads(report)["seal"] == seal


def _sidecar_for_podman():
    """The manifest, with what needs a cluster or a cloud replaced, and the stand-in services in the pod."""
    objects = {one["kind"]: one for one in yaml.safe_load_all((ROOT / "examples/kubernetes/sidecar.yaml").read_text())}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (proxy,), (agent,) = pod.pop("initContainers"), pod["containers"]
    proxy["image"], agent["image"] = f"{NAME}-proxy", f"{NAME}-agent"
    proxy["args"] = ["--store=/spool/runs" if one.startswith("--store") else one for one in proxy["args"]]
    proxy["env"] = [
        {"name": "HTTPS_PROXY", "value": "http://127.0.0.1:7000"},
        {"name": "SSL_CERT_FILE", "value": "/standins/ca.pem"},
    ]
    agent["env"] = [
        {"name": "ANTHROPIC_BASE_URL", "value": "https://provider.test"},
        {"name": "ANTHROPIC_API_KEY", "value": "a-fake-key"},
    ]
    shared = {"name": "standins", "mountPath": "/standins"}
    proxy["volumeMounts"].append(shared)
    standins = {
        "name": "standins",
        "image": proxy["image"],
        "command": ["python", "-m", "claims.standins", "/standins", "--port=7000"],
        "workingDir": "/examples",
        "volumeMounts": [shared, {"name": "examples", "mountPath": "/examples", "readOnly": True}],
    }
    pod["volumes"] += [{"name": "standins", "emptyDir": {}}]
    pod["volumes"] += [{"name": "examples", "hostPath": {"path": str(ROOT / "examples")}}]
    # Podman would wait for an init container to exit. As plain containers, they restart until what they need is there.
    pod["containers"] = [one | {"imagePullPolicy": "Never"} for one in (standins, proxy, agent)]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": NAME}, "spec": pod}


def test_the_sidecar_keeps_a_failed_request_with_its_calls(tmp_path, no_logins):
    manifest = tmp_path / "pod.yaml"
    manifest.write_text(yaml.safe_dump(_sidecar_for_podman()))
    proxy = ("podman", "exec", f"{NAME}-samerun")
    listens = "import socket; [socket.create_connection(('127.0.0.1', port)) for port in (8080, 9000)]"
    ask = "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/triage/CLM-91077', b'')"
    try:
        run("podman", "kube", "play", no_logins, manifest)
        until(lambda: run(*proxy, "python", "-c", listens, check=False).returncode == 0, 120)
        assert "HTTP Error 500" in run(*proxy, "python", "-c", ask, check=False).stderr
        (kept,) = until(lambda: json.loads(run(*proxy, "samerun", "ls", "/spool/runs", "--json").stdout))
    finally:
        print(run("podman", "pod", "logs", NAME, check=False))
        run("podman", "pod", "rm", "--force", "--time=2", NAME, check=False)
        run("podman", "volume", "rm", "ca", "spool", "standins", check=False)
    assert (kept["outcome"], kept["status"], kept["inexact"]) == ("failed", 500, "")
    assert kept["calls"] == 9
