"""Turns what was seen into findings, each with the remedies that fit. It does no I/O."""

from typing import NamedTuple

from samerun.doctor.examine import Attempt, Observations
from samerun.doctor.runtimes import Runtime
from samerun.reports import uncaptured
from samerun_cassettes.words import listed

_HTTPX = "httpx ignores the proxy if it is given trust_env=False or a transport=: drop those, or pass "
_HTTPX += 'proxy=os.environ.get("HTTPS_PROXY") (to the transport, if there is one)'
_TO_USE_THE_PROXY = {
    "aiohttp": "aiohttp reads the proxy variables only if asked: aiohttp.ClientSession(trust_env=True)",
    "urllib3": 'urllib3 reads no proxy variable: use urllib3.ProxyManager(os.environ["HTTPS_PROXY"]) when that is set',
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "requests": "requests ignores the proxy if session.trust_env is False, or the agent sets NO_PROXY or proxies=",
    "botocore": "boto3 ignores the proxy if it is given Config(proxies=...), or the agent sets NO_PROXY",
    "urllib": "urllib ignores the proxy if its opener has a ProxyHandler of its own, or the agent sets NO_PROXY",
    "curl": "curl ignores the proxy if it is given --noproxy, on its command line or in .curlrc",
    "java": "Java reads no proxy variable, and the port changes, so start it through a shell:\n"
    "sh -c 'p=${HTTPS_PROXY##*:}; exec java -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=$p "
    '-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=$p -Dhttp.nonProxyHosts= "$@"\' sh ARGUMENTS',
    "go": "Go uses the proxy only if its http.Transport has Proxy: http.ProxyFromEnvironment, and even then not for "
    "localhost or a loopback address: for those, give it http.ProxyURL with the URL in HTTPS_PROXY",
}
_ANY_CLIENT = (
    "have the client use the proxy in HTTPS_PROXY, and pass the environment on to child processes. aiohttp needs "
    "trust_env=True, urllib3 a ProxyManager, Node 22.21 or 24.5, and Java -Dhttps.proxyHost and -Dhttps.proxyPort"
)
_TO_TRUST = {
    "python": "the client has a CA bundle of its own, such as certifi.where(): drop its verify= or cafile=, or give it "
    'os.environ.get("SSL_CERT_FILE") or certifi.where()',
    "node": "Node trusts NODE_EXTRA_CA_CERTS unless the client has a `ca` option: drop that, or add that file to it",
    "curl": "curl trusts CURL_CA_BUNDLE unless it is given --cacert: drop that",
    "java": "Java reads no certificate variable. Make a trust store, and give java "
    "-Djavax.net.ssl.trustStore=samerun.p12 -Djavax.net.ssl.trustStorePassword=changeit:\n"
    "keytool -importcert -noprompt -file {certificate} -keystore samerun.p12 -storepass changeit",
    "go": "Go reads SSL_CERT_FILE on Linux, unless its tls.Config has RootCAs: add {certificate} to that pool",
}
_ANY_TRUST = "have the client trust {certificate}, which SSL_CERT_FILE names, and pin no other certificate"
_OWN_JAVA_STORE = (
    "Java trusts samerun unless it has a trust store of its own: drop that, or add the certificate to it:\n"
    "keytool -importcert -noprompt -file {certificate} -keystore STORE"
)
_NOT_HTTP = "if that is no HTTP service but a database, say, it is not recorded, and a replay needs --allow-port"
_OR_INTERCEPT = "or leave the client as it is, and give it samerun's library, as `record` and `samerun attach` do"


class Problem(NamedTuple):
    what: str
    remedies: tuple[str, ...]  # in each, any lines after the first are to be pasted


def _for_node(version: tuple[int, ...]) -> str:
    if version >= (24, 5) or (22, 21) <= version < (23,):
        return (
            "this Node obeys NODE_USE_ENV_PROXY=1, which samerun sets, unless the client has an agent or dispatcher "
            "of its own: drop that, or use undici's EnvHttpProxyAgent"
        )
    return (
        f"Node {'.'.join(map(str, version)) or 'before 22.21'} does not send all its requests by NODE_USE_ENV_PROXY, "
        "which samerun sets: use Node 22.21, or 24.5 or later. Or, for fetch, install undici 6, and load a file with "
        "this line through NODE_OPTIONS=--require=FILE:\n"
        'const u = require("undici"); u.setGlobalDispatcher(new u.EnvHttpProxyAgent());'
    )


def _around(what: str, attempts: list[Attempt], runtime: Runtime, *more: str) -> Problem:
    names = listed(
        f"{one.host}:{one.port} ({one.client})" if one.client else f"{one.host}:{one.port}" for one in attempts
    )
    known = _TO_USE_THE_PROXY | {"node": _for_node(runtime.version)}
    clients = [one.client for one in attempts if one.client]
    remedies = [known.get(client, _ANY_CLIENT) for client in clients or [runtime.name]]
    return Problem(f"{what}: {names}" if names else what, (*dict.fromkeys(remedies), *more))


def _with_library(seen: Observations, runtime: Runtime) -> list[Problem]:
    """The library brings any other client to the proxy, so what still goes round it is a static program's, or Go's."""
    found = []
    not_http = [one.what for one in uncaptured.of_kind(seen.uncaptured, "connection")]
    closed = [one.what for one in uncaptured.of_kind(seen.uncaptured, "unreachable")]
    bypasses = uncaptured.of_kind(seen.uncaptured, "bypass")
    around = [f"{one.what} ({one.by})" for one in bypasses]
    explained = {*not_http, *closed, *[one.what for one in bypasses]}
    around += [str(one) for one in seen.blocked or () if str(one.plain) not in explained]
    suspects = listed(one.what for one in uncaptured.of_kind(seen.uncaptured, "static"))
    remedies = (uncaptured.TO_USE_THE_PROXY, *([_TO_USE_THE_PROXY["go"]] if runtime.name == "go" else []))
    if around:
        by = f", perhaps from {suspects}" if suspects else ""
        found.append(Problem(f"a client went around the proxy: {listed(around)}{by}", remedies))
    elif suspects and seen.blocked is None:
        found.append(Problem(f"{suspects} has an HTTP client, and may have gone around the proxy unseen", remedies))
    if not_http:
        database = f"it is not recorded. To replay with a database, {uncaptured.to_allow(not_http[0])}"
        https = f'if it is HTTPS after all, add this to samerun.yaml:\nhosts: {{"{not_http[0]}": {{}}}}'
        found.append(Problem(f"a connection is not HTTP: {listed(not_http)}", (database, https)))
    if closed and not seen.arrived:  # an agent that went on could do without it
        found.append(Problem(f"nothing listens at {listed(closed)}", ("start that service, and run the doctor again",)))
    if servers := uncaptured.of_kind(seen.uncaptured, "mcp"):
        rule = f"to record it as a tool, add this to samerun.yaml:\n{uncaptured.commands_rule(servers)}"
        found.append(Problem(f"a subprocess speaks MCP: {listed(one.what for one in servers)}", (rule,)))
    return found


def _without_library(seen: Observations, runtime: Runtime) -> list[Problem]:
    found = []
    blocked = [Attempt(one.host, str(one.port), "") for one in seen.blocked or ()]
    named = {(one.host, one.port) for one in seen.attempts}
    attempts = [*seen.attempts, *[one for one in blocked if (one.host, one.port) not in named]]
    local, far = ([one for one in attempts if one.is_local == wanted] for wanted in (True, False))
    if far:
        found.append(
            _around("a client went around the proxy", far, runtime, *([] if runtime.name == "go" else [_OR_INTERCEPT]))
        )
    # A server that the agent starts for itself answers inside the seal, and is no fault.
    if any(one.is_local for one in blocked) or (seen.blocked is None and any(one.client for one in local)):
        found.append(_around("a client went around the proxy to a port on this machine", local, runtime, _NOT_HTTP))
    return found


def problems(seen: Observations, runtime: Runtime, certificate: str) -> list[Problem]:
    found = _with_library(seen, runtime) if seen.is_intercepted else _without_library(seen, runtime)
    if seen.untrusted:
        to_trust = _TO_TRUST | {"java": _OWN_JAVA_STORE} if seen.is_intercepted else _TO_TRUST
        remedy = to_trust.get(runtime.name, _ANY_TRUST).format(certificate=certificate)
        found.append(Problem(f"a client refused samerun's certificate for {listed(seen.untrusted)}", (remedy,)))
    if found or seen.arrived:
        return found
    ended = f"the agent exited {seen.exit_code} before its first call: see its output, and that it has its input and a "
    ended += "key (a fake one will do)"
    if seen.blocked is None and not seen.is_intercepted:
        return [_around("no request arrived", [], runtime, f"or else {ended}")]
    daemon = "if the command hands its work to a daemon, as docker does, run the doctor where the agent itself runs"
    return [Problem("no request arrived, and none went around the proxy", (ended, daemon))]
