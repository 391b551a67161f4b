import httpx
import pytest

from samerun_addons.recording.recorder import Recorder
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.recording import Recording, new_run
from tests.harness.proxies import Proxies


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("a.test", "a.test", True),
        (".a.test", "b.A.test", True),
        ("a.test", "ba.test", False),
        ("x, a.test:443", "a.test", True),
        ("a.test:444", "a.test", False),
        ("192.0.2.0/24", "192.0.2.9", True),
        ("::1", "::1", True),
        ("*", "a.test", True),
    ],
)
def test_no_proxy_is_honoured_toward_services(no_proxy, host, is_direct):
    upstream = Upstream({"HTTPS_PROXY": "gateway.test:3128", "NO_PROXY": no_proxy})
    assert (upstream.hop(host, 443, True) is None) == is_direct


def test_a_proxy_that_is_not_http_is_refused_without_its_password():
    with pytest.raises(SamerunError, match=r"^HTTPS_PROXY is not the URL of an HTTP proxy") as error:
        Upstream({"HTTPS_PROXY": "socks5://u:hunter2@gateway.test"})
    assert "hunter2" not in str(error.value)


def test_the_next_proxy_gets_its_own_login_and_never_the_agents(services, tmp_path):
    gateway = f"http://u:p%40@127.0.0.1:{services.port}"
    proxies = Proxies(tmp_path, tmp_path / "ca", services.environment | {"HTTPS_PROXY": gateway, "HTTP_PROXY": gateway})
    with proxies.recording() as proxy:
        client = proxy.client(proxy=proxy.url.replace("//", "//run-1:x@"), headers={"x-samerun-run": "run-1"})
        client.get("https://tool.test/")
        client.get("http://tool.test/")
    proxies.stop()
    assert services.tunnels == [("tool.test:443", "Basic dTpwQA==")]
    assert [seen.headers["proxy-authorization"] for seen in services.seen] == [None, "Basic dTpwQA=="]
    assert not any(seen.headers["x-samerun-run"] for seen in services.seen)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_with_a_token_forwards_only_for_clients_that_give_it(proxies, services, scheme):
    with proxies.serving(
        Recorder(Recording(proxies.path, new_run({}), Config()), Config()), token="open-sesame"
    ) as proxy:
        with pytest.raises((httpx.ProxyError, httpx.HTTPStatusError), match="407"):
            proxy.client(proxy=proxy.url.replace("//", "//u:wrong@")).get(f"{scheme}://tool.test/").raise_for_status()
        assert services.connections == 0
        assert proxy.client(proxy=proxy.url.replace("//", "//u:open-sesame@")).get(f"{scheme}://tool.test/").is_success


def test_a_long_host_name_with_a_port_passes_through_the_next_proxy(proxies, services):
    with proxies.recording() as proxy:
        assert proxy.client(timeout=5).get(f"http://tool.{'t' * 63}.test:8000/a").json()["path"] == "/a"
        assert proxy.client(timeout=5).get(f"http://{'t' * 63}:8000/b").json()["path"] == "/b"
