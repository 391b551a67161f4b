"""Gives the store at a location. obstore is loaded only for a bucket."""

from pathlib import Path

from samerun_cassettes.store.base import S3, Store, StoreError


def store_at(location: str) -> Store:
    if location.startswith(S3):
        from samerun_cassettes.store.bucket import Bucket

        return Bucket(location)
    if "://" in location or not location:
        raise StoreError(f"{location!r} is not a store; give a folder, or a URL like s3://bucket/prefix")
    from samerun_cassettes.store.folder import Folder

    return Folder(Path(location))
