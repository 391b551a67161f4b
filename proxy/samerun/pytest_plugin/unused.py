"""`--samerun-unused`: lists the cassettes that no test uses. Where it cannot tell, it lists nothing and says so.

A test uses its cassette once it has been collected, whether or not it is then deselected, skipped or run. So the only
doubt comes from a test file that was not collected whole: one outside the paths that pytest was given, narrowed to a
node id or by --lf, ignored, skipped at import or broken. Its tests might name any cassette. While there is such a file,
only the own folders of whole files are looked at, and of those only the ones that it does not mention.
"""

import glob
import os
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import MARKER, marker, printable

_SUFFIXES = (".cassette", ".yaml", ".yml", ".json", ".har")
_OUTPUT = "samerun_unused"  # in what an xdist worker hands back


def _text_of(files: set[Path]) -> str:
    texts = []
    for file in files:
        with suppress(OSError):
            texts.append(file.read_text(errors="replace"))
    return "\n".join(texts)


def _test_files(config: pytest.Config, collected: set[Path]) -> set[Path]:
    """Those of the whole suite, whatever paths pytest was given, and those beside any that it collected."""
    paths = [path for folder in {file.parent for file in collected} for path in folder.glob("*.py")]
    roots = [root for pattern in config.getini("testpaths") for root in _matches(config.rootpath, pattern)]
    for root in roots or [config.rootpath]:
        for folder, inner, names in os.walk(root):
            inner[:] = [name for name in inner if _is_entered(Path(folder, name), config)]
            paths += [Path(folder, name) for name in names if name.endswith(".py")]
    tests = {path for path in paths if any(map(path.match, config.getini("python_files")))}
    return tests | collected | {root for root in roots if root.is_file()}


def _matches(folder: Path, pattern: str) -> list[Path]:
    return [Path(os.path.abspath(folder / name)) for name in glob.glob(pattern, root_dir=folder, recursive=True)]


def _is_entered(folder: Path, config: pytest.Config) -> bool:
    is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
    return not (is_environment or any(map(folder.match, config.getini("norecursedirs"))))


def _has_no_parameters(item: pytest.Item) -> bool:
    """Then it stands for tests whose names are not known, as when the parameters come from data that is absent."""
    return any(str(mark.kwargs.get("reason")).startswith("got empty parameter set") for mark in item.iter_markers())


class UnusedCassettes:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._items: list[pytest.Item] = []
        self._imported: set[Path] = set()
        self._awaited: set[tuple[Path, str]] = set()  # the nodes that were found, and have not been collected
        self._lines: list[str] = []

    @pytest.hookimpl(wrapper=True, trylast=True)  # inside --lf's wrapper, which takes tests out of the report
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session | pytest.Directory):
            return report
        if not report.passed:
            self._awaited.add((collector.path, collector.nodeid))
        else:
            self._awaited.discard((collector.path, collector.nodeid))
            self._awaited.update((node.path, node.nodeid) for node in report.result)
            # For a file with no test that failed, --lf gives an empty report without importing it.
            if isinstance(collector, pytest.Module) and (report.result or not self._config.getoption("lf", False)):
                self._imported.add(collector.path)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)
        if not _has_no_parameters(item):
            self._awaited.discard((item.path, item.nodeid))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._lines = self._report(set(session.items))
        getattr(self._config, "workeroutput", {})[_OUTPUT] = self._lines

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """xdist's controller collects nothing. Each worker collects everything."""
        self._lines = getattr(node, "workeroutput", {}).get(_OUTPUT, self._lines)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for line in self._lines:
            terminalreporter.line(f"samerun: {line}")

    def _used(self, selected: set[pytest.Item]) -> Iterator[Path]:
        for item in self._items:
            found = marker.cassette_paths(item)[1]
            # With no marker, a test may still be vcrpy's, or have been deselected before a hook could mark it.
            if found and (item.get_closest_marker(MARKER) or found.suffix != ".cassette" or item not in selected):
                yield found.resolve()

    def _report(self, selected: set[pytest.Item]) -> list[str]:
        unfinished = {path for path, _ in self._awaited}
        files, whole = _test_files(self._config, self._imported | unfinished), self._imported - unfinished
        partial, used = files - whole, set(self._used(selected))
        if partial:
            mentioned = set(re.findall(r"[\w-]+", _text_of(partial)))
            folders = {marker.own_folder(file) for file in whole if file.stem not in mentioned}
            loose = []
        else:
            folders = {marker.own_folder(file).parent for file in whole}
            loose = [path for folder in {path.parent for path in used} for path in folder.glob("*.cassette")]
        # A test may also open a file by its name, or give that to vcrpy.
        spelled = _text_of(files)
        found = [*loose, *(path for folder in folders for path in folder.rglob("*") if path.suffix in _SUFFIXES)]
        unused = {
            self._name(path)
            for path in found
            if path.is_file() and path.resolve() not in used and not _is_named(path, spelled)
        }
        lines = [f"unused cassette {name}" for name in sorted(unused)] or ["found no unused cassette"]
        if partial:
            more = f" and {len(partial) - 1} more" if len(partial) > 1 else ""
            lines.append(
                "looked only in cassettes/MODULE/ of the test files that were collected whole, "
                f"which leaves out {self._name(min(partial))}{more}"
            )
        return lines

    def _name(self, path: Path) -> str:
        return printable(os.path.relpath(path, self._config.invocation_params.dir))


def _is_named(path: Path, source: str) -> bool:
    return any(f"{before}{path.name}{quote}" in source for quote in "'\"" for before in (quote, "/"))
