"""Makes an authority, and certificates for hosts from their names alone. Both pass Python 3.13's strict checks."""

import ipaddress
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from samerun_addons.tls import KEY
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.hosts import in_ascii

# A replay's clock shows the recording's time, whatever that was. `authority` knows a certificate by the first date.
_VALID_FROM, _VALID_UNTIL = datetime(1985, 1, 1, tzinfo=UTC), datetime(2999, 12, 31, tzinfo=UTC)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(_VALID_FROM)
        .not_valid_after(_VALID_UNTIL)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _self_signed(name: x509.Name, key: ec.EllipticCurvePrivateKey) -> bytes:
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _builder(name, key)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)


def new_authority() -> bytes:
    """A key and its certificate, as PEM."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + _self_signed(_name(f"samerun {os.urandom(4).hex()}"), key)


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

    def twin(self) -> bytes:
        """The authority's certificate again, as PEM, with the same key and name but valid at any date."""
        return _self_signed(self._authority.subject, self._key)

    def certificate(self, hosts: Iterable[str]) -> x509.Certificate:
        return (
            _builder(_name("samerun proxy"), self.host_key)
            .issuer_name(self._authority.subject)
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host) for host in hosts]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
