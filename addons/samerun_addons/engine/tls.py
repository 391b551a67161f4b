"""Both ends of TLS for the embedded proxy: certificates for the agent, and verification of the real services."""

import codecs
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from cryptography import x509
from mitmproxy.tls import TlsData
from OpenSSL import SSL, crypto

from samerun_addons import upstream
from samerun_addons.tls.certificates import Signer
from samerun_cassettes.hosts import in_ascii

_NAME_MISMATCH = 62  # X509_V_ERR_HOSTNAME_MISMATCH


def _pick_protocol(connection: SSL.Connection, offered: Sequence[bytes]) -> Any:
    return next((name for name in (b"h2", b"http/1.1") if name in offered), SSL.NO_OVERLAPPING_PROTOCOLS)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _expect(connection: SSL.Connection, host: str) -> None:
    """Has OpenSSL check the service's name, as it does for curl and Python. pyOpenSSL has no public way to ask."""
    lib = SSL._lib  # type: ignore[attr-defined]
    checks = lib.SSL_get0_param(connection._ssl)
    lib.X509_VERIFY_PARAM_set_hostflags(checks, lib.X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS)
    if _is_address(host):
        packed = ipaddress.ip_address(host).packed
        is_set = lib.X509_VERIFY_PARAM_set1_ip(checks, packed, len(packed))
    else:
        is_set = host and lib.X509_VERIFY_PARAM_set1_host(checks, host.encode(), len(host.encode()))
    if not is_set:
        raise ValueError(f"no certificate can be checked for the name {host!r}")


def _takes_dot(host: str, _: SSL.Connection, certificate: crypto.X509, error: int, depth: int, is_good: int) -> bool:
    """A name is checked without its trailing dot. A certificate that has it with the dot is good too."""
    if is_good or error != _NAME_MISMATCH:
        return bool(is_good)
    with suppress(ValueError, x509.ExtensionNotFound):
        names = certificate.to_cryptography().extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return host in [name.lower() for name in names.get_values_for_type(x509.DNSName)]
    return False


class Tls:
    def __init__(self, authority: Path, way_out: upstream.Upstream) -> None:
        self._signer, self._upstream = Signer(authority), way_out
        self._for_agent = lru_cache(1024)(self._agent_context)
        self._agent_context(frozenset({"localhost"}))  # OpenSSL's first is slow, and no agent waits for it yet
        codecs.lookup("idna")  # likewise: mitmproxy would load it for the first CONNECT

    def _agent_context(self, hosts: frozenset[str]) -> SSL.Context:
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.set_mode(SSL.MODE_RELEASE_BUFFERS)  # or each idle connection holds 34 KB of them
        context.use_certificate(self._signer.certificate(sorted(hosts)))
        context.use_privatekey(self._signer.host_key)
        context.set_alpn_select_callback(_pick_protocol)
        return context

    @cached_property
    def _for_services(self) -> SSL.Context:
        context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_mode(SSL.MODE_RELEASE_BUFFERS)
        context.set_min_proto_version(SSL.TLS1_2_VERSION)
        context.set_verify(SSL.VERIFY_PEER)
        store = context.get_cert_store()
        assert store
        store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)  # whatever is trusted is an anchor, root or not
        context.load_verify_locations(
            self._upstream.trusted_file or upstream.trusted_file(), self._upstream.trusted_folder
        )
        return context

    def start_client(self, data: TlsData) -> None:
        assert data.context.server.address
        host = data.context.server.address[0]
        # Of a name with a trailing dot, some clients look for the dot in the certificate and some do not.
        names = frozenset({host, host.removesuffix("."), data.conn.sni or host})
        data.ssl_conn = SSL.Connection(self._for_agent(names))
        data.ssl_conn.set_accept_state()

    def start_server(self, data: TlsData) -> None:
        client, host = data.context.client, data.conn.sni
        assert host
        if _is_address(host) and data.conn is data.context.server:
            host = client.sni or host
        connection = SSL.Connection(self._for_services)
        host = in_ascii(host)
        if host.endswith("."):
            connection.set_verify(SSL.VERIFY_PEER, partial(_takes_dot, host.lower()))
            host = host[:-1]
        _expect(connection, host)
        if not _is_address(host):
            connection.set_tlsext_host_name(host.encode())
        like_the_agent = [b"h2", b"http/1.1"] if client.alpn == b"h2" else [b"http/1.1"]
        connection.set_alpn_protos(list(data.conn.alpn_offers or like_the_agent))
        connection.set_connect_state()
        data.ssl_conn = connection
