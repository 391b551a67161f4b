"""What a folder and a bucket have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator

from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.store import names
from samerun_cassettes.store.names import Kind, StoredFile

S3 = "s3://"


class StoreError(SamerunError):
    """A store cannot be reached, read or written."""


class Store(ABC):
    """Every method raises StoreError. Files that are not entries are never listed or touched."""

    location: str

    def name(self, entry: StoredFile) -> str:
        return f"{self.location.rstrip('/')}/{entry.key}"

    @abstractmethod
    def keys(self, tier: Kind, since: float = 0) -> Iterator[str]:
        """In order, from the second of `since` on, and read only as far as they are taken. Not all are entries."""

    def entries(self, since: float = 0, digest: str = "") -> list[StoredFile]:
        """Oldest first. With a digest, only those of that run id."""
        keys = (key for tier in names.KINDS for key in self.keys(tier, since) if digest in key)
        return sorted(filter(None, map(names.at_key, keys)))

    def has(self, entry: StoredFile) -> bool:
        return entry.key == next((key for key in self.keys(entry.tier, entry.started) if key >= entry.key), None)

    @abstractmethod
    def get(self, entry: StoredFile) -> bytes: ...

    @abstractmethod
    def put(self, entry: StoredFile, data: bytes) -> None:
        """Whole or not at all. An entry that is there already is left as it is, so a retry is harmless."""

    @abstractmethod
    def delete(self, entry: StoredFile) -> None:
        """An entry that is gone already is no fault: replicas collect side by side."""

    @abstractmethod
    def tidy(self, abandoned: Collection[StoredFile] = ()) -> None:
        """Deletes what a killed writer left of these entries, and of any other long ago."""

    def collect(self, config: Config, most_living: int | None = None) -> list[StoredFile]:
        """Deletes what has expired, and gives it. One file that cannot be deleted does not save the others.

        With `most_living` it goes through each tier, oldest first, only until it has passed that many that live.
        Where a tier's files have one lifetime, no later one has expired.
        """
        entries = sorted(entry for tier in names.KINDS for entry in self._oldest(tier, config, most_living))
        expired = [entry for entry in entries if entry.is_expired(config)]
        faults = []
        for entry in {*expired, *names.superseded(entries)}:
            try:
                self.delete(entry)
            except StoreError as error:
                faults.append(error)
        if faults:
            raise StoreError(f"{faults[0]}; {len(faults)} of {len(expired)} expired cassettes remain")
        self.tidy()
        return expired

    def _oldest(self, tier: Kind, config: Config, most_living: int | None) -> Iterator[StoredFile]:
        living = 0
        for entry in filter(None, map(names.at_key, self.keys(tier))):
            yield entry
            living += not entry.is_expired(config)
            if living == most_living:
                return
