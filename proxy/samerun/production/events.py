"""The log and the counts of a recorder. Neither holds a payload, and a log that nobody reads stalls nothing."""

import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from samerun.production import threads
from samerun.reports import terminal

_MOST_LINES = 10_000
_QUIET = 10.0  # seconds between two lines on one kind of trouble

# Each counter's help, its label, and the values of that label which are there from the start.
_COUNTERS = {
    "calls": ("Calls written to the spool.", "", ("",)),
    "runs": ("Runs that have ended.", "outcome", ("failed", "passed", "unknown", "unfinished")),
    "runs_kept": ("Runs that were kept.", "reason", ("failed", "keep_if", "sampled", "asked", "related", "unfinished")),
    "stored": ("Cassettes written to the store.", "tier", ("full", "shape")),
    "stored_bytes": ("Bytes written to the store.", "tier", ("full", "shape")),
    "expired": ("Cassettes deleted from the store.", "tier", ("full", "shape")),
    "dropped": ("What was given up.", "what", ("call", "held run", "kept run", "cassette", "log line")),
    "errors": ("Operations that failed.", "where", ("spool", "store", "client")),
}


class Events:
    def __init__(self, *, logs_runs: bool = True) -> None:
        self.counts = Counter[tuple[str, str]]()
        self._logs_runs = logs_runs
        self._lock = threading.Lock()
        self._lines: queue.Queue[str | None] = queue.Queue(_MOST_LINES)
        self._said_at: dict[tuple[str, str], float] = {}
        self._unsaid: dict[tuple[str, str], str] = {}
        self._thread = threads.start(self._write)

    def count(self, name: str, label: str = "", amount: int = 1) -> None:
        with self._lock:
            self.counts[name, label] += amount

    def say(self, text: str) -> None:
        try:
            self._lines.put_nowait(text)
        except queue.Full:
            self._trouble("dropped", "log line", "dropped a log line: standard error is not being read")

    def run(self, text: str) -> None:
        if self._logs_runs:
            self.say(text)

    def drop(self, what: str, why: str) -> None:
        self._trouble("dropped", what, f"dropped a {what}: {why}")

    def error(self, where: str, why: str) -> None:
        self._trouble("errors", where, why)

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put(None, timeout=1)
        self._thread.join(1)

    def exposition(self, gauges: Mapping[str, tuple[str, Callable[[], float]]]) -> bytes:
        """The counters, these gauges and the process's own figures, for Prometheus."""
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        counts = self.counts

        class Figures:
            def collect(self) -> Iterator[Any]:
                for name, (meaning, label, values) in _COUNTERS.items():
                    family = CounterMetricFamily(f"samerun_{name}", meaning, labels=[label] * bool(label))
                    for value in values:
                        family.add_metric([value], counts[name, value])
                    yield family
                for name, (meaning, read) in gauges.items():
                    yield GaugeMetricFamily(f"samerun_{name}", meaning, read())

        registry = CollectorRegistry()
        registry.register(Figures())
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def _trouble(self, name: str, label: str, text: str) -> None:
        with self._lock:
            self.counts[name, label] += 1
            self._unsaid[name, label] = f"warning: {text} ({self.counts[name, label]} so far)"

    def _due(self, is_last: bool) -> list[str]:
        now = time.monotonic()
        with self._lock:
            kinds = [kind for kind in self._unsaid if is_last or now - self._said_at.get(kind, -_QUIET) >= _QUIET]
            self._said_at.update(dict.fromkeys(kinds, now))
            return [self._unsaid.pop(kind) for kind in kinds]

    def _write(self) -> None:
        line: str | None = ""
        while line is not None:
            try:
                line = self._lines.get(timeout=0.2)
            except queue.Empty:
                line = ""
            for text in filter(None, [line, *self._due(line is None)]):
                with suppress(OSError):  # not through sys.stderr, whose lock a blocked thread would hold at exit
                    os.write(2, f"samerun: {terminal.printable(text)}\n".encode(errors="replace"))
