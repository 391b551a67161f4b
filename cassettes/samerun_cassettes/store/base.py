"""What a folder and a bucket have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.store.names import StoredFile, superseded

S3 = "s3://"


class StoreError(SamerunError):
    """A store cannot be reached, read or written."""


class Store(ABC):
    """Every method raises StoreError. Files that are not entries are never listed or touched."""

    location: str

    def name(self, entry: StoredFile) -> str:
        return f"{self.location.rstrip('/')}/{entry.key}"

    @abstractmethod
    def entries(self) -> list[StoredFile]: ...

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

    def collect(self, config: Config) -> list[StoredFile]:
        """Deletes what has expired, and gives it. One file that cannot be deleted does not save the others."""
        entries = self.entries()
        expired = [entry for entry in entries if entry.is_expired(config)]
        faults = []
        for entry in {*expired, *superseded(entries)}:
            try:
                self.delete(entry)
            except StoreError as error:
                faults.append(error)
        if faults:
            raise StoreError(f"{faults[0]}; {len(faults)} of {len(expired)} expired cassettes remain")
        self.tidy()
        return expired
