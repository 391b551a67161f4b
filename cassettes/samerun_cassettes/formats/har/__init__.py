"""HAR 1.2, as browsers, proxies and test recorders write it.

What HAR has no field for is written under `_samerun`. An entry that has that key is read exactly as it stands; any
other is repaired on the way in.
"""

from samerun_cassettes.formats.har.reading import read
from samerun_cassettes.formats.har.writing import dump

__all__ = ["dump", "read"]
