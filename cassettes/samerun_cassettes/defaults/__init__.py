"""What samerun knows of providers, protocols and frameworks without being told.

A cassette names the version of the rules that it was recorded under, and is matched under those for ever. So a released
version never changes, and a better rule goes into the newest. `table` says what the rules are.
"""

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.defaults.v1 import V1
from samerun_cassettes.defaults.v2 import V2
from samerun_cassettes.errors import CassetteError

VERSIONS = {1: V1, 2: V2}


def newest() -> Defaults:
    return VERSIONS[max(VERSIONS)]


def numbered(number: int) -> Defaults:
    if number > max(VERSIONS):
        raise CassetteError(f"it has `defaults: {number}`, newer than this release's {max(VERSIONS)}; upgrade samerun")
    if number not in VERSIONS:
        raise CassetteError(f"it has `defaults: {number}`; write a number from 1 to {max(VERSIONS)}")
    return VERSIONS[number]
