"""Both ends of TLS for the embedded proxy: certificates for the agent, and verification of the real services."""

import ipaddress
import time
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from mitmproxy.tls import TlsData
from OpenSSL import SSL, crypto

from samerun_addons import upstream
from samerun_addons.tls.certificates import HOST_LIFE, Signer


def _pick_protocol(connection: SSL.Connection, offered: Sequence[bytes]) -> Any:
    return next((name for name in (b"h2", b"http/1.1") if name in offered), SSL.NO_OVERLAPPING_PROTOCOLS)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _verify(connection: SSL.Connection, certificate: crypto.X509, error: int, depth: int, trusted: int) -> bool:
    """OpenSSL has checked the chain; the name is checked here."""
    from service_identity import CertificateError, VerificationError
    from service_identity.cryptography import verify_certificate_hostname, verify_certificate_ip_address

    if not trusted or depth:
        return bool(trusted)
    host = connection.get_app_data()
    check = verify_certificate_ip_address if _is_address(host) else verify_certificate_hostname
    try:
        check(certificate.to_cryptography(), host)
    except (CertificateError, VerificationError, ValueError):
        return False
    return True


class Tls:
    def __init__(self, authority: Path, way_out: upstream.Upstream) -> None:
        self._signer, self._upstream = Signer(authority), way_out
        self._for_agent = lru_cache(1024)(self._agent_context)
        self._agent_context(frozenset({"localhost"}), 0)  # OpenSSL's first is slow, and no agent waits for it yet

    def _agent_context(self, hosts: frozenset[str], period: int) -> SSL.Context:
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.use_certificate(self._signer.certificate(sorted(hosts)))
        context.use_privatekey(self._signer.host_key)
        context.set_alpn_select_callback(_pick_protocol)
        return context

    @cached_property
    def _for_services(self) -> SSL.Context:
        context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_min_proto_version(SSL.TLS1_2_VERSION)
        context.set_verify(SSL.VERIFY_PEER, _verify)
        context.load_verify_locations(
            self._upstream.trusted_file or upstream.trusted_file(), self._upstream.trusted_folder
        )
        return context

    def start_client(self, data: TlsData) -> None:
        assert data.context.server.address
        host = data.context.server.address[0]
        period = int(time.time() / (HOST_LIFE.total_seconds() / 2))  # a proxy left on outlives its certificates
        data.ssl_conn = SSL.Connection(self._for_agent(frozenset({host, data.conn.sni or host}), period))
        data.ssl_conn.set_accept_state()

    def start_server(self, data: TlsData) -> None:
        client, host = data.context.client, data.conn.sni
        assert host
        if _is_address(host) and data.conn is data.context.server:
            host = client.sni or host
        connection = SSL.Connection(self._for_services)
        connection.set_app_data(host)
        if not _is_address(host):
            connection.set_tlsext_host_name(host.encode("idna"))
        like_the_agent = [b"h2", b"http/1.1"] if client.alpn == b"h2" else [b"http/1.1"]
        connection.set_alpn_protos(list(data.conn.alpn_offers or like_the_agent))
        connection.set_connect_state()
        data.ssl_conn = connection
