"""Which services' certificates are accepted while recording."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness.proxies import Proxies

PEM = serialization.Encoding.PEM
DNS, URI = x509.DNSName, x509.UniformResourceIdentifier


def issue(name, issuer=None, names=(), days=1):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signer, signed_by = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    builder = x509.CertificateBuilder(
        signed_by, subject, key.public_key(), x509.random_serial_number(), now - timedelta(9), now + timedelta(days)
    )
    extension = x509.SubjectAlternativeName(names) if names else x509.BasicConstraints(True, None)
    return key, builder.add_extension(extension, critical=not names).sign(signer, hashes.SHA256())


ROOT = issue("root")
MIDDLE = issue("middle", ROOT)


@pytest.mark.parametrize(
    ("host", "names", "anchor", "days", "is_accepted"),
    [
        ("tool.test", [DNS("tool.test"), DNS("*.localhost"), URI("urn:uuid:1"), DNS("10.0.0.1")], ROOT, 1, True),
        ("tool.test", [DNS("tool.test")], MIDDLE, 1, True),
        ("xn--bcher-kva.test", [DNS("xn--bcher-kva.test")], ROOT, 1, True),
        ("xn--strae-oqa.test", [DNS("xn--strae-oqa.test")], ROOT, 1, True),
        ("tool.test.", [DNS("tool.test")], ROOT, 1, True),
        ("tool.test.", [DNS("tool.test.")], ROOT, -1, False),
        ("tool.test.", [DNS("other.test.")], ROOT, 1, False),
        ("a.tool.test", [DNS("*.tool.test")], ROOT, 1, True),
        ("127.0.0.1:{}", [x509.IPAddress(ip_address("127.0.0.1"))], ROOT, 1, True),
        ("127.0.0.1:{}", [x509.IPAddress(ip_address("127.0.0.2"))], ROOT, 1, False),
        ("a.b.tool.test", [DNS("*.tool.test")], ROOT, 1, False),
        ("tool.test", [DNS("other.test"), URI("https://tool.test")], MIDDLE, 1, False),
        ("tool.test", [DNS("tool.test")], issue("middle", ROOT), 1, False),
        ("tool.test", [DNS("tool.test")], MIDDLE, -1, False),
    ],
)
def test_a_certificate_must_be_current_trusted_and_for_the_host_and_nothing_more(
    services, tmp_path, monkeypatch, host, names, anchor, days, is_accepted
):
    key, leaf = issue("tool.test", MIDDLE, names, days)
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "chain.pem").write_bytes(secret + leaf.public_bytes(PEM) + MIDDLE[1].public_bytes(PEM))
    (tmp_path / "anchor.pem").write_bytes(anchor[1].public_bytes(PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "chain.pem")
    monkeypatch.setattr(services.trust, "context", lambda *hosts: context)

    def agent(proxy):
        try:
            return proxy.client().get(f"https://{host.format(services.port)}/").is_success
        except httpx.RemoteProtocolError:
            return False

    proxies = Proxies(tmp_path, tmp_path / "ca", services.environment | {"SSL_CERT_FILE": str(tmp_path / "anchor.pem")})
    try:
        assert proxies.both(agent) == is_accepted == bool(services.seen)
    finally:
        proxies.stop()
