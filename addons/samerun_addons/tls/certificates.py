"""Makes an authority, and certificates for hosts from their names alone. Both pass Python 3.13's strict checks."""

import ipaddress
import os
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from samerun_addons.tls import KEY
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.hosts import in_ascii

HOST_LIFE = timedelta(days=30)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta) -> x509.CertificateBuilder:
    now = datetime.fromtimestamp(time.time(), UTC)  # the pytest plugin keeps this clock real under freezegun
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def new_authority() -> bytes:
    """A key and its certificate, as PEM."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"samerun {os.urandom(4).hex()}")
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _builder(name, key, timedelta(days=3650))
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(pem)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(in_ascii(host))


class Signer:
    def __init__(self, folder: Path) -> None:
        try:
            pem = (folder / KEY).read_bytes()
            key = serialization.load_pem_private_key(pem, None)
            self._authority = x509.load_pem_x509_certificate(pem)
        except (OSError, ValueError, TypeError) as error:
            raise SamerunError(f"cannot read the authority in {folder / KEY}; delete it to get a new one") from error
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise SamerunError(f"{folder / KEY} is not an ECDSA key; delete it to get a new one")
        self._key = key
        self.host_key = ec.generate_private_key(ec.SECP256R1())

    def certificate(self, hosts: Iterable[str]) -> x509.Certificate:
        return (
            _builder(_name("samerun proxy"), self.host_key, HOST_LIFE)
            .issuer_name(self._authority.subject)
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host) for host in hosts]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
