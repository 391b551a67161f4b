"""Turns a kept run into the files that a store holds."""

import io

from msgspec.structs import replace

from samerun_cassettes.call_list import size_of
from samerun_cassettes.config import Config
from samerun_cassettes.formats import lines
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import encryption, names
from samerun_cassettes.store.names import Kind, StoredFile

_SHORT = 64 * 1024  # up to here the best compression costs under ten milliseconds, and saves 4%
_LEVELS = {"full": 19, "shape": 12, "shared": 19}


class FileEncoder:
    def __init__(self, config: Config) -> None:
        """Raises SamerunError if it could not encrypt as configured."""
        self._config = config
        self._encrypt = encryption.encrypter(config.store.recipients)

    def entry(self, cassette: Cassette, token: str, tier: Kind) -> StoredFile:
        run, life = cassette.run, names.lifetime(self._config.store.retain, tier)
        return StoredFile(
            names.epoch(run.time), names.digest(run.id), token, tier, names.ending_of(cassette.outcome), life
        )

    def data(self, cassette: Cassette, tier: Kind) -> bytes:
        """The cassette must hold no credentials."""
        if tier == "shape":
            from samerun_cassettes.shape import shaped

            shape = shaped(cassette, self._config)
            cassette = replace(shape, run=replace(shape.run, id=cassette.run.id))  # a run is asked for by its id
        file = io.BytesIO()
        if (size := sum(map(size_of, cassette.calls))) <= _SHORT:
            lines.write(file, cassette, _LEVELS[tier], 2 * size)  # escaping makes it longer
        else:
            lines.write(file, cassette)
        return file.getvalue() if tier == "shape" else self._encrypt(file.getvalue())
