"""Opens a file of any known format, and writes the format that a name asks for. No credential passes either way."""

import io
import zlib
from glob import escape
from pathlib import Path
from typing import IO, Any

from samerun_cassettes import defaults, limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config, Secrets
from samerun_cassettes.errors import CassetteError, LimitError, reason
from samerun_cassettes.formats import atomic, entries, lines
from samerun_cassettes.model import Cassette
from samerun_cassettes.syntax import jsontext

UNFINISHED = ".unfinished"
SUFFIXES = (".cassette", ".yaml", ".yml", ".har", ".json", ".yaml.gz")
AGE_MAGIC = b"age-encryption.org/"

_ZIP = b"PK\x03\x04"
_GZIP = b"\x1f\x8b"


def _check_size(data: bytes) -> None:
    if len(data) > limits.TEXT_FILE:
        raise LimitError(f"it is past the limit of {limits.TEXT_FILE // limits.MIB} MiB for a text file")


def _tree(file: IO[bytes], name: str, zipped: bool) -> Any:
    if zipped:
        import gzip

        try:
            data = gzip.GzipFile(fileobj=file).read(limits.TEXT_FILE + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"it is a damaged gzip file ({error})") from error
    else:
        data = file.read(limits.TEXT_FILE + 1)
    _check_size(data)
    if not name.lower().removesuffix(".gz").endswith((".har", ".json")):
        from samerun_cassettes.syntax import yamltext

        return yamltext.load(data)
    import json

    jsontext.check_values(data)
    try:
        return json.loads(data)
    except RecursionError as error:
        raise LimitError(f"the nesting is deeper than the limit of {limits.DEPTH}") from error
    except ValueError as error:
        stray = isinstance(error, json.JSONDecodeError) and error.doc.startswith(("```", "//", "/*", "#"), error.pos)
        hint = "; remove the comment or Markdown fence there" if stray else ""
        raise ValueError(f"it is not valid JSON: {str(error).partition('; use sys.')[0]}{hint}") from error


def _from_tree(tree: Any, path: Path | None) -> Cassette:
    keys = tree if isinstance(tree, dict) else {}
    if "samerun" in keys or "calls" in keys:
        from samerun_cassettes.formats import editable

        return editable.read(tree)
    if "log" in keys:
        from samerun_cassettes.formats import har
        from samerun_cassettes.formats.har import attached

        return har.read(tree, attached.beside(path) if path else attached.nowhere)
    is_first_layout = isinstance(tree, list) and "request" in str(tree[:1])
    if is_first_layout or keys.keys() & {"interactions", "http_interactions", "requests"}:
        from samerun_cassettes.formats import vcr

        return vcr.read(tree)
    raise ValueError("it is not a cassette, a HAR file or a VCR file")


def _not_native(file: IO[bytes], name: str, path: Path | None) -> Cassette:
    from samerun_cassettes.formats import other_tools

    start = file.read(1 << 16)
    file.seek(0)
    other_tools.refuse_flows(start, name)
    if start.startswith(_ZIP):
        from samerun_cassettes.formats import har
        from samerun_cassettes.formats.har import attached

        text, bodies = attached.unzipped(file)
        return har.read(_tree(io.BytesIO(text), ".har", False), bodies)
    try:
        return _from_tree(_tree(file, name, start.startswith(_GZIP)), path)
    except ValueError as error:
        is_known = any(key in start for key in (b"samerun", b'"log"', b"interactions"))
        raise ValueError(f"{error}{'' if is_known else other_tools.hint(start)}") from error


def _writable(cassette: Cassette) -> Cassette:
    """Holds a text file to what a .cassette can say, so that whatever is read can be written and read again."""
    calls, place = CallList(), "the run"
    try:
        run = entries.reread(cassette.run)
        outcome = cassette.outcome and entries.outcome_of(entries.reread(entries.outcome_entry(cassette.outcome)))
        for step, call in enumerate(cassette.calls, 1):
            place = f"step {step}"
            calls.append(entries.call_of(entries.reread(entries.entry_of(call))))
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error
    return Cassette(run, calls, outcome)


def load(file: IO[bytes], name: str, config: Config | None, path: Path | None = None) -> Cassette:
    """The run in a seekable file. With no configuration it is left as it is, credentials and all.

    A HAR file's bodies may lie beside `path`.
    """
    try:
        start = file.read(len(AGE_MAGIC))
        file.seek(0)
        if not start:
            raise ValueError("it is empty")
        if start == AGE_MAGIC:
            raise ValueError("it is encrypted; give its identity with --identity FILE or SAMERUN_IDENTITY")
        native = start.startswith(lines.MAGIC)
        cassette = lines.read(file) if native else _writable(_not_native(file, name, path))
        defaults.numbered(cassette.run.defaults)
        # A finished .cassette was scrubbed as it was written, under the built-in rules at least.
        if config is None or (native and cassette.outcome and config.secrets == Secrets()):
            return cassette
        from samerun_cassettes.privacy.credentials import scrubbed  # late: an agent waits while its cassette is read

        return scrubbed(cassette, config)
    except OSError as error:
        raise CassetteError(f"cannot read {name}: {reason(error)}") from error
    except MemoryError as error:
        raise CassetteError(f"cannot read {name}: it needs more memory than this process may use") from error
    except (ValueError, CassetteError, LimitError) as error:
        raise CassetteError(f"cannot read {name}: {error}") from error


def read(path: Path, config: Config | None) -> Cassette:
    try:
        with path.open("rb") as file:
            if file.seekable():
                return load(file, str(path), config, path)
            if len(data := file.read(limits.TEXT_FILE + 1)) > limits.TEXT_FILE:
                limit = f"{limits.TEXT_FILE // limits.MIB} MiB"
                raise CassetteError(f"cannot read {path}: it is past the limit of {limit} for a pipe; save it first")
            return load(io.BytesIO(data), str(path), config)
    except OSError as error:
        beside = sorted(path.parent.glob(f"{escape(path.name)}.*{UNFINISHED}")) if path.name else []
        hint = f"; an unfinished recording lies beside it: {beside[0]}" if beside else ""
        raise CassetteError(f"cannot read {path}: {reason(error)}{hint}") from error


def is_native(path: Path) -> bool:
    return path.suffix.lower() not in (".yaml", ".yml", ".har")


def write(path: Path, cassette: Cassette, config: Config) -> None:
    """Writes YAML or HAR for those suffixes, and a .cassette for any other."""
    from samerun_cassettes.privacy.credentials import exportable

    try:
        cassette = exportable(cassette, config)
        with atomic.replacing(path) as file:
            if is_native(path):
                lines.write(file, cassette)
            else:
                from samerun_cassettes.formats import editable, har

                data = har.dump(cassette) if path.suffix.lower() == ".har" else editable.dump(cassette)
                _check_size(data)
                file.write(data)
    except LimitError as error:
        hint = "" if is_native(path) else "; write a .cassette"
        raise CassetteError(f"cannot write {path}: {error}{hint}") from error
    except OSError as error:
        raise CassetteError(f"cannot write {path}: {reason(error)}") from error
