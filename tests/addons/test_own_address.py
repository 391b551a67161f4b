"""A replay may listen where a recorded service did: on 8080 by default, or on any port by chance."""

import http.client

import httpx
import pytest

from tests.harness.calls import call, request, run
from tests.harness.commands import free_ports


@pytest.fixture
def replaying(proxies):
    (port,) = free_ports(1)
    return proxies.replaying(run(call(request(f"http://127.0.0.1:{port}/health"), status=503)), port=port)


def test_a_request_through_the_proxy_is_replayed_and_a_probe_is_not(replaying):
    with replaying as replay:
        assert httpx.get(f"{replay.url}/health", trust_env=False).status_code == 200
        assert replay.client().get(f"{replay.url}/health").status_code == 503
    assert replay.divergence is None


def test_a_request_in_a_tunnel_is_replayed(replaying):
    with replaying as replay:
        connection = http.client.HTTPConnection("127.0.0.1", replay.port)
        connection.set_tunnel("127.0.0.1", replay.port)
        connection.request("GET", "/health")
        assert connection.getresponse().status == 503
        connection.close()
    assert replay.divergence is None


def test_a_changed_request_diverges(replaying):
    with replaying as replay:
        assert replay.client().get(f"{replay.url}/other").status_code == 599
    assert replay.divergence.kind == "changed"


def test_with_no_such_service_a_probe_may_come_through_the_proxy(proxies):
    with proxies.replaying(run(call()), allow_unused=True) as replay:
        assert replay.client().get(f"{replay.url}/health").text == "samerun is replaying\n"
    assert replay.divergence is None
