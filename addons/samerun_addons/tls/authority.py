"""The certificate authority that agents trust: an ECDSA key of samerun's own, in a folder that replicas may share."""

import binascii
import os
from pathlib import Path

from samerun_addons.tls import CERTIFICATE, KEY
from samerun_cassettes.errors import SamerunError, reason
from samerun_cassettes.formats import atomic

_MARK = b"-----BEGIN CERTIFICATE-----"
_BACKDATED = b"\x17\x0d850101000000Z"  # the start of a certificate's life in DER, which is read with no slow import


def _create(key_file: Path) -> None:
    from samerun_addons.tls import certificates

    draft, file = atomic.create_beside(key_file, ".tmp")
    try:
        with file:
            file.write(certificates.new_authority())
        os.link(draft, key_file)  # fails if another process got there first, whose authority then holds for both
    except FileExistsError:
        pass
    finally:
        draft.unlink()


def ensure(folder: Path) -> Path:
    """Makes the authority if the folder has none. Gives the path of the certificate to trust."""
    key_file, public = folder / KEY, folder / CERTIFICATE
    try:
        if not key_file.exists():
            _create(key_file)
        key, mark, rest = key_file.read_bytes().partition(_MARK)
        if not (b"PRIVATE KEY" in key and mark) or b"PRIVATE KEY" in rest:
            raise SamerunError(f"{key_file} should hold a key and then its certificate; delete it to get new ones")
        if not public.exists() or public.read_bytes() != mark + rest:
            with atomic.replacing(public) as file:
                file.write(mark + rest)
                os.fchmod(file.fileno(), 0o644)
    except OSError as error:
        raise SamerunError(f"cannot keep a certificate authority in {folder}: {reason(error)}") from error
    return public


def for_any_date(public: Path) -> Path:
    """A certificate for the same authority that an agent accepts whatever its clock says.

    An authority may be valid only from the day when it was made. Its `ca.pem` may have been handed out, so that stays,
    and a twin is kept beside it. Whatever the authority signs is good under either. A read-only folder gets no twin.
    """
    try:
        der = binascii.a2b_base64(public.read_bytes().partition(_MARK)[2].partition(b"-")[0])
        if _BACKDATED in der:
            return public
        twin = public.with_name(f"ca-{binascii.crc32(der):08x}.pem")
        if not twin.exists():
            from samerun_addons.tls.certificates import Signer

            with atomic.replacing(twin) as file:
                file.write(Signer(public.parent).twin())
                os.fchmod(file.fileno(), 0o644)
    except (OSError, ValueError, SamerunError):  # a damaged authority is reported by the proxy, which loads it
        return public
    return twin
