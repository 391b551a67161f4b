"""What a run's zone and hash seed may be. They become an agent's variables, and a shape keeps them."""

import re

_NAME = r"[A-Za-z][\w+-]{0,30}(?:/[A-Za-z][\w+-]{0,30}){0,3}"  # no path: the C library would read that file
_RULE = r"[A-Za-z<][A-Za-z\d<>:+-]{2,40}(?:,[JM]?[\d.]{1,8}(?:/[\d:+-]{1,10})?){0,2}"
_ZONE = re.compile(f"{_NAME}|{_RULE}", re.ASCII)


def is_zone(text: str) -> bool:
    """A name such as `Europe/Paris`, or a rule such as `CET-1CEST,M3.5.0,M10.5.0/3`."""
    return bool(_ZONE.fullmatch(text))


def is_hash_seed(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,10}", text)) and int(text) < 1 << 32
