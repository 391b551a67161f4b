"""The bodies that Playwright keeps in files of their own, beside a HAR file or with it in a zip."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from samerun_cassettes import limits
from samerun_cassettes.errors import reason

Attached = Callable[[str], bytes]  # gives the body of that name, or raises ValueError

_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, RuntimeError)
_WAY_ON = "keep Playwright's files together, or record with its content option set to 'embed'"


def nowhere(name: str) -> bytes:
    raise ValueError(f"a body is kept in a file of its own, {name!r:.100}, which is not there; {_WAY_ON}")


def _bounded(open_body: Callable[[str], IO[bytes]]) -> Attached:
    """Entries may all name one large file, so the limit is on the sum, as it is for bodies inside the text."""
    left = limits.TEXT_FILE

    def read(name: str) -> bytes:
        nonlocal left
        try:
            with open_body(name) as file:
                data = file.read(left + 1)
        except (KeyError, FileNotFoundError):
            return nowhere(name)
        except OSError as error:
            raise ValueError(f"the body {name!r:.100} cannot be read: {reason(error)}") from error
        except _ZIP_FAULTS as error:
            raise ValueError(f"the body {name!r:.100} cannot be unzipped ({error})") from error
        left -= len(data)
        if left < 0:
            raise ValueError(f"the bodies are past the limit of {limits.TEXT_FILE // limits.MIB} MiB")
        return data

    return read


def beside(har: Path) -> Attached:
    folder = Path(os.path.realpath(har)).parent

    def open_body(name: str) -> IO[bytes]:
        path = Path(os.path.realpath(folder / name))
        if not path.is_relative_to(folder):
            raise ValueError(f"the body {name!r:.100} lies outside the HAR file's folder; {_WAY_ON}")
        if not path.is_file():  # to open a pipe would wait for ever
            raise FileNotFoundError
        return path.open("rb")

    return _bounded(open_body)


def unzipped(file: IO[bytes]) -> tuple[bytes, Attached]:
    """The zip's one HAR file, and its bodies. Nothing is extracted to the disk."""
    try:
        archive = zipfile.ZipFile(file)
    except _ZIP_FAULTS as error:
        raise ValueError(f"it is a damaged zip file ({error})") from error
    names = [name for name in archive.namelist() if name.lower().endswith(".har") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        way = "unzip it and name one" if names else "a Playwright trace or a Fiddler archive is none, so export HAR"
        raise ValueError(f"it is a zip with {len(names)} HAR files; {way}")
    folder = names[0][: names[0].rfind("/") + 1]
    return _bounded(archive.open)(names[0]), _bounded(lambda name: archive.open(folder + name))
