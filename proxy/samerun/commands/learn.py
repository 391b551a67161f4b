"""`samerun learn`: reads the configuration, has the rules found, and prints or writes the result."""

import json
from collections.abc import Sequence
from pathlib import Path

from samerun.commands.explaining import entry_of
from samerun.reports import terminal
from samerun.reports.report_text import details_of
from samerun.reports.result import FINDING
from samerun.session.learning import Learned, Learning
from samerun.session.session import Program
from samerun.session.suite import SuiteOptions, SuiteRunner, cassettes_in
from samerun_cassettes import config as configuration
from samerun_cassettes.config import Config
from samerun_cassettes.errors import ConfigError, SamerunError, reason
from samerun_cassettes.formats import atomic
from samerun_cassettes.learning import choice, editing
from samerun_cassettes.words import counted

_MOST_SHOWN = 10


def _text_of(path: Path | None) -> str:
    if path is None or atomic.is_special(path) or not path.exists():
        return ""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")


def _check_output(output: Path) -> None:
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise SamerunError(f"cannot write {output}: give the name of a file in a folder that exists")
    if output.is_file():
        try:
            configuration.load(output)
        except ConfigError as error:
            raise SamerunError(f"cannot write {output}: it is no configuration, and would be lost") from error


def _write(output: Path, text: str) -> None:
    try:
        mode = output.stat().st_mode if output.exists() else 0o644
        with atomic.replacing(output) as file:
            file.write(text.encode())
        if not atomic.is_special(output):
            output.chmod(mode)
    except OSError as error:
        raise SamerunError(f"cannot write {output}: {reason(error)}") from error


def _report(learned: Learned) -> int:
    rules = counted(len(learned.rules), "rule")
    for text in learned.real[:_MOST_SHOWN]:
        terminal.say(text, "red")
    if learned.real:
        changes = counted(len(learned.real), "difference")
        terminal.say(f"found {changes} that no rule should hide, and {rules} for noise. If it is meant, record again")
    elif learned.failed:
        for line in details_of(entry_of("", learned.failed, 0)):
            terminal.show(line, err=True)
        terminal.say(f"found {rules}, but a strict replay still fails: {learned.failed.result.line()}", "red")
    else:
        terminal.say(f"found {rules} in {learned.replays} replays, and a strict replay matched", "green")
        return 0
    return FINDING


def run(
    locations: Sequence[str],
    command: Sequence[str],
    config: Config,
    suite: SuiteOptions,
    config_file: Path | None,
    output: Path | None,
) -> int:
    names = cassettes_in(locations, config)
    source = config_file or configuration.DEFAULT_FILE
    if output:
        _check_output(output)
        if not source.exists() and output.is_file():  # what an earlier `learn` wrote is added to, and not lost
            source, config = output, configuration.load(output)
    text = _text_of(source)
    runner = SuiteRunner(suite, config)
    cassettes = {name: runner.read(name) for name in names}
    for name, cassette in cassettes.items():
        if cassette.run.tier != "full":
            raise SamerunError(f"{name} is a shape, which holds no values to learn from; give a full recording")
    learned = runner.run(Learning(runner, cassettes, Program(command), suite.settings).learn)
    if learned.rules or not (learned.real or learned.failed):
        text = editing.with_rules_added(text, choice.by_host(learned.rules)) or "hosts: {}\n"
        if output:
            _write(output, text)
            terminal.say(f"wrote {output}")
        else:
            terminal.show(text.rstrip("\n"))
    return _report(learned)
