"""The certificate authority that agents trust: an ECDSA key of samerun's own, in a folder that replicas may share."""

import os
from pathlib import Path

from samerun_addons.tls import CERTIFICATE, KEY
from samerun_cassettes.errors import SamerunError, reason
from samerun_cassettes.formats import atomic

_MARK = b"-----BEGIN CERTIFICATE-----"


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
