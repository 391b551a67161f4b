"""A store in an S3 bucket. The endpoint, region and credentials come from the usual AWS_ variables."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from samerun_cassettes.store import names
from samerun_cassettes.store.base import S3, Store, StoreError
from samerun_cassettes.store.names import Kind, StoredFile

try:
    from obstore.exceptions import AlreadyExistsError, BaseError
    from obstore.store import S3Store
except ImportError as missing:
    raise StoreError("an s3:// store needs the s3 extra: pip install 'samerun[s3]'") from missing

_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_", "AWS_SKIP_SIGNATURE")
_SIGNED = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_PAUSE = timedelta(milliseconds=100)  # before a request is tried again


@contextmanager
def _doing(verb: str, name: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        # A refusal's XML can quote the key id and the signed request, so only its code is shown.
        said, code = re.split(r"[\n<]", str(error))[0].strip(), re.search(r"<Code>(\w+)", str(error))
        raise StoreError(f"cannot {verb} {name}: {said}{f' {code[1]}' if code else ''}") from error


@contextmanager
def _unless_there() -> Iterator[None]:
    try:
        yield
    except AlreadyExistsError as error:
        # obstore says this of a 409 too, by which S3 means that nothing was written and the write should be repeated.
        if "409 Conflict" in str(error):
            raise


class Bucket(Store):
    def __init__(self, url: str) -> None:
        self.location = url.rstrip("/")
        bucket, _, prefix = url.removeprefix(S3).partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
            raise StoreError(f"{url!r} names no bucket; write it like s3://bucket/prefix")
        may_ask_machine = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "true"
        if not (may_ask_machine or any(name.startswith(_CREDENTIALS) for name in os.environ)):
            raise StoreError(f"there are no credentials for {url}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        for name in _SIGNED:  # obstore panics on what cannot go in a header
            if not os.environ.get(name, "").isprintable():
                raise StoreError(f"{name} has a line break or another control character in it; take that out")
        endpoints = (os.environ.get(f"AWS_ENDPOINT{suffix}") for suffix in ("_URL_S3", "_URL", ""))
        endpoint = next(filter(None, endpoints), "")
        if endpoint and not re.fullmatch(r"https?://[\w.:\[\]/-]+", endpoint, re.ASCII):
            raise StoreError("AWS_ENDPOINT_URL is not a URL like https://s3.example.test")
        settings: dict[str, Any] = {"endpoint": endpoint} if endpoint else {}
        with _doing("open the store", url):
            self._objects = S3Store(
                bucket,
                prefix=prefix.strip("/") or None,
                client_options={"allow_http": endpoint.startswith("http://"), "timeout": timedelta(seconds=120)},
                retry_config={
                    "max_retries": 2,
                    "retry_timeout": timedelta(seconds=10),
                    "backoff": {"init_backoff": _PAUSE, "max_backoff": 10 * _PAUSE, "base": 2},
                },
                **settings,
            )

    def keys(self, tier: Kind, since: float = 0) -> Iterator[str]:
        after = f"{tier}/{names.stamp(since)}" if since > 0 else None
        with _doing("read the store", self.location):
            for page in self._objects.list(tier, offset=after, chunk_size=100):
                yield from (one["path"] for one in page)

    def read(self, key: str) -> bytes:
        with _doing("read", f"{self.location}/{key}"):
            return bytes(self._objects.get(key).bytes())

    def get(self, entry: StoredFile) -> bytes:
        return self.read(entry.key)

    def put(self, entry: StoredFile, data: bytes) -> None:
        with _doing("write", self.name(entry)), _unless_there():
            self._objects.put(entry.key, data, mode="create")

    def delete(self, entry: StoredFile) -> None:
        with _doing("delete", self.name(entry)), suppress(FileNotFoundError):
            self._objects.delete(entry.key)

    def tidy(self, abandoned: Collection[StoredFile] = ()) -> None:
        """An object is written in one request, which leaves nothing behind."""
