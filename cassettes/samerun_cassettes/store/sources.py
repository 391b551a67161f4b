"""Reads a cassette wherever it lies, and finds the cassettes in folders and stores. Nothing expired gets past."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError, SamerunError, reason
from samerun_cassettes.formats import files
from samerun_cassettes.model import Cassette, Pack
from samerun_cassettes.store import encryption, names
from samerun_cassettes.store.base import S3
from samerun_cassettes.store.opening import store_at
from samerun_cassettes.store.tree import Tree, is_cassette


def spelled(name: str) -> str:
    return re.sub("^s3:/+", S3, name)  # a Path drops one of the slashes


def is_many(name: str) -> bool:
    """Whether the name is a folder or a store, and not one cassette."""
    name = spelled(name)
    return not name.lower().endswith(files.SUFFIXES) if name.startswith(S3) else os.path.isdir(name)


def _entry_of(name: str) -> names.StoredFile | None:
    """A link to a stored file is that file, and a store's folders may be links themselves."""
    if name.startswith(S3):
        return names.parse(name)
    return names.parse(os.path.realpath(name)) or names.parse(os.path.abspath(name))


def _refuse_expired(name: str, config: Config) -> None:
    entry = _entry_of(name)
    if entry and entry.is_expired(config):
        message = f"cannot read {name}: it expired at {names.iso(entry.expires(config))}"
        if entry.tier != "full":
            raise CassetteError(message)
        twins = ("ls", _store_of(name), "--tier", "shape")
        raise CassetteError(f"{message}; its store lists its shape twin while that lives", suggests=twins)


def load(data: bytes, name: str, config: Config | None, identity: Path | None) -> Cassette:
    if identity and data.startswith(files.AGE_MAGIC):
        data = encryption.decrypted(data, name, identity)
    return files.load(io.BytesIO(data), name, config)


def _encrypted(path: Path) -> bytes | None:
    try:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(files.AGE_MAGIC)) == files.AGE_MAGIC:
                    return files.AGE_MAGIC + file.read()
    except OSError as error:
        raise CassetteError(f"cannot read {path}: {reason(error)}") from error
    return None


def read(name: str, config: Config, identity: Path | None, *, as_saved: bool = False) -> Cassette:
    """One cassette, from a file or an s3:// object. `as_saved` leaves in any credentials that it holds."""
    cassette = replace(_read(spelled(name), config, identity, as_saved), source=name)
    if not (cassette.outcome and cassette.outcome.packs):
        return cassette
    calls, missing = CallList(cassette.calls, limits.PARTS), []
    lost, expiries = cassette.outcome.lost, [cassette.expires]
    for pack in cassette.outcome.packs:
        try:
            packed = _read(_beside(spelled(name), pack), config, identity, as_saved)
            if not all(0 < step <= len(packed.calls) for step in pack.steps):
                raise CassetteError("it is another pack")
        except SamerunError:  # which the run's caveats tell of
            if pack.is_part:
                lost += len(pack.steps)
            else:
                missing.append(pack)
            continue
        expiries.append(packed.expires)
        for step in pack.steps:
            call = packed.calls[step - 1]
            if not pack.is_part:
                call = replace(call, at=round(max(pack.at + (call.at or 0.0), 0.0), 6), shared="overlap")
            calls.append(call)
    outcome = replace(cassette.outcome, lost=lost, packs=tuple(missing))
    return replace(cassette, calls=calls, outcome=outcome, expires=min(filter(None, expiries), default=None))


def _beside(name: str, pack: Pack) -> str:
    """Where a stored cassette's pack lies. A name from a file leads nowhere but to that folder of its own store."""
    entry = names.parse(f"shared/{pack.name}")
    if not entry or entry.tier != "shared":
        raise CassetteError("it is not the name of a pack")
    return f"{_store_of(name)}/{entry.key}"


def _store_of(name: str) -> str:
    return (name if name.startswith(S3) else os.path.realpath(name)).rsplit("/", 2)[0]


def _read(name: str, config: Config, identity: Path | None, as_saved: bool) -> Cassette:
    _refuse_expired(name, config)
    cassette, entry = _fetch(name, None if as_saved else config, identity), _entry_of(name)
    return replace(cassette, expires=entry.expires(config)) if entry else cassette


def _fetch(name: str, scrubbing: Config | None, identity: Path | None) -> Cassette:
    if name.startswith(S3):
        if is_many(name):
            raise CassetteError(f"{name} is a store, not one cassette; pick one from its list", suggests=("ls", name))
        from samerun_cassettes.store.bucket import Bucket

        folder, _, key = name.rpartition("/")
        return load(Bucket(folder).read(key), name, scrubbing, identity)
    if identity and (data := _encrypted(Path(name))):
        return load(data, name, scrubbing, identity)
    return files.read(Path(name), scrubbing)


def find(locations: Sequence[str], config: Config) -> list[str]:
    """Sorted names for `read`. A store gives each run once: its full cassette while that lives, else its shape."""
    found: set[str] = set()
    for location in map(spelled, locations):
        if not is_many(location):
            if not (location.startswith(S3) or os.path.exists(location)):
                raise CassetteError(f"cannot read {location}: No such file or directory")
            _refuse_expired(location, config)
            found.add(location if location.startswith(S3) else os.path.normpath(location))
        elif location.startswith(S3):
            store = store_at(location)
            found.update(map(store.name, names.living(store.entries(), config)))
        else:
            tree = Tree(location)
            found.update(filter(is_cassette, tree.plain()), tree.stored(config))
    return sorted(found)
