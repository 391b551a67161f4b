"""Trust for the clients that read no certificate variable: Java, and wget where it is built on GnuTLS."""

import binascii
import os
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from samerun_cassettes.formats import atomic

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)-----END")
_JKS, _TRUSTED_ENTRY = b"\xfe\xed\xfe\xed\0\0\0\2", 2


def certificates_in(pem: bytes) -> list[bytes]:
    """Each as PEM, with nothing else that the file holds, such as a key."""
    found = (b"\n".join(text.split()) for text in _CERTIFICATE.findall(pem))
    return [b"-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n" % text for text in found]


def _java_store(pem: bytes) -> bytes:
    """A JKS file, which Java reads with no password. It ends in a digest of its content under the usual one."""
    import hashlib  # late: it loads OpenSSL, and a replay finds its store written

    entries = []
    for number, text in enumerate(_CERTIFICATE.findall(pem)):
        certificate, alias = binascii.a2b_base64(text), b"%04d" % number
        head = struct.pack("!IH4sQH5sI", _TRUSTED_ENTRY, 4, alias, 0, 5, b"X.509", len(certificate))
        entries.append(head + certificate)
    content = _JKS + struct.pack("!I", len(entries)) + b"".join(entries)
    keyed = "changeit".encode("utf-16-be") + b"Mighty Aphrodite" + content
    return content + hashlib.sha1(keyed, usedforsecurity=False).digest()


def _holds(path: Path, content: bytes) -> bool:
    return path.exists() and content in path.read_bytes()


def _keep(path: Path, content: bytes) -> Path:
    if not _holds(path, content):
        with atomic.replacing(path) as file:
            file.write(content)
            os.fchmod(file.fileno(), 0o644)
    return path


def for_other_clients(trusted: Path, own: Path, folder: Path, given: Mapping[str, str]) -> dict[str, str]:
    """`own` is samerun's certificate, and `trusted` may have the usual ones too. The files are kept in `folder`.

    Java prints its options as it starts, so its store has one path, in a recording and in a replay. A replay's one
    certificate is among those of a recording, whose store it therefore leaves as it is.
    """
    found = {}
    with suppress(OSError, ValueError):  # these two clients then refuse the certificate, which is reported
        pem = trusted.read_bytes()
        certificates, store = _CERTIFICATE.findall(pem), folder / "trust.jks"
        if not (len(certificates) == 1 and _holds(store, binascii.a2b_base64(certificates[0]))):
            _keep(store, _java_store(pem))
        option = f"-Djavax.net.ssl.trustStore={store}"
        option = f'"{option}"' if " " in option else option
        found["JAVA_TOOL_OPTIONS"] = f"{option} {given.get('JAVA_TOOL_OPTIONS', '')}".strip()

        usual = Path(given.get("SYSTEM_WGETRC", "/etc/wgetrc"))
        rules = (usual.read_bytes() if usual.is_file() else b"") + b"\nca_certificate = %s\n" % os.fsencode(own)
        found["SYSTEM_WGETRC"] = str(_keep(folder / "wgetrc", rules))
    return found
