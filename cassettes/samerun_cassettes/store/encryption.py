"""Encryption with age. A recorder has only the recipients, and so cannot read what it wrote."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from samerun_cassettes.errors import CassetteError, ConfigError, SamerunError, reason

_SECRET = "AGE-SECRET-KEY-"


def _age() -> Any:
    try:
        import pyrage
    except ImportError as error:
        raise SamerunError("encryption needs the age extra: pip install 'samerun[age]'") from error
    return pyrage


def encrypter(recipients: Sequence[str]) -> Callable[[bytes], bytes]:
    """With no recipients, data is left as it is."""
    if not recipients:
        return lambda data: data
    age, keys = _age(), []
    for index, text in enumerate(recipients):
        try:
            keys.append((age.ssh if text.startswith("ssh-") else age.x25519).Recipient.from_str(text.strip()))
        except age.RecipientError as error:  # not quoted, since it may be the secret half
            raise ConfigError(f"store.recipients[{index}] is not a public key like age1...") from error
    return lambda data: bytes(age.encrypt(data, keys))


def identities(identity: Path) -> list[Any]:
    """The keys in a file as age-keygen or ssh-keygen writes it. The key itself may stand in place of the name."""
    age = _age()
    is_inline = _SECRET in str(identity).upper() or "PRIVATE KEY" in str(identity)
    name = "the identity" if is_inline else f"the identity {identity}"
    try:
        text = str(identity) if is_inline else identity.read_text("utf-8-sig", "replace")
        if "OPENSSH PRIVATE KEY" in text:
            return [age.ssh.Identity.from_buffer(text.encode())]
        keys = [age.x25519.Identity.from_str(word) for word in text.split() if word.upper().startswith(_SECRET)]
    except OSError as error:
        raise SamerunError(f"cannot read {name}: {reason(error)}") from error
    except age.IdentityError as error:
        raise SamerunError(f"{name} holds a key that is damaged, or has a passphrase") from error
    if not keys:
        raise SamerunError(f"{name} has no line that starts with {_SECRET}; give the file that age-keygen wrote")
    return keys


def decrypted(data: bytes, name: str, identity: Path) -> bytes:
    age, keys = _age(), identities(identity)
    try:
        return bytes(age.decrypt(data, keys))
    except (age.DecryptError, OSError) as error:
        raise CassetteError(
            f"cannot read {name}: it is encrypted for another identity, or damaged ({error})"
        ) from error
