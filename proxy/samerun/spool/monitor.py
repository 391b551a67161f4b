"""The log and the counts of a recorder. Neither holds a payload, and a log that nobody reads stalls nothing."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from samerun import threads
from samerun.reports import terminal

_MOST_LINES = 10_000
_QUIET = 10.0  # seconds between two lines on one kind of trouble

# Each counter's help, its label, and the values of that label which are there from the start.
_COUNTERS = {
    "calls": ("Calls written to the spool.", "", ("",)),
    "runs": ("Runs that have ended.", "outcome", ("failed", "passed", "unknown", "unfinished")),
    "runs_kept": (
        "Runs that were kept.",
        "reason",
        ("failed", "failed-call", "keep_if", "sampled", "asked", "related", "unfinished"),
    ),
    "stored": ("Cassettes written to the store.", "tier", ("full", "shape", "shared")),
    "stored_bytes": ("Bytes written to the store.", "tier", ("full", "shape", "shared")),
    "expired": ("Cassettes deleted from the store.", "tier", ("full", "shape", "shared")),
    "dropped": ("What was given up.", "what", ("call", "shared call", "held run", "kept run", "cassette", "log line")),
    "errors": ("Operations that failed.", "where", ("spool", "store", "client", "worker")),
}


class Monitor:
    def __init__(self) -> None:
        self.counts = Counter[tuple[str, str]]()
        self._lock = threading.Lock()
        self._lines = threads.Inbox[str | None]()
        self._said_at: dict[tuple[str, str], float] = {}
        self._unsaid: dict[tuple[str, str], str] = {}
        self._thread = threads.start(self._write)

    def count(self, name: str, label: str = "", amount: int = 1) -> None:
        with self._lock:
            self.counts[name, label] += amount

    def snapshot(self) -> Counter[tuple[str, str]]:
        with self._lock:
            return self.counts.copy()

    def say(self, text: str) -> None:
        if len(self._lines) < _MOST_LINES:
            self._lines.put(text)
        else:
            self._trouble("dropped", "log line", "dropped a log line: standard error is not being read")

    def drop(self, what: str, why: str, amount: int = 1) -> None:
        self._trouble("dropped", what, f"dropped a {what}: {why}", amount)

    def error(self, where: str, why: str) -> None:
        self._trouble("errors", where, why)

    def close(self) -> None:
        self._lines.put(None, urgent=True)
        self._thread.join(1)

    def exposition(self, gauges: Mapping[str, tuple[str, float]], worker_pid: int) -> bytes:
        """The counters, these gauges and the figures of both processes, for Prometheus."""
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        counts = self.counts

        class Figures:
            def collect(self) -> Iterator[Any]:
                for name, (meaning, label, values) in _COUNTERS.items():
                    family = CounterMetricFamily(f"samerun_{name}", meaning, labels=[label] if label else [])
                    for value in values:
                        family.add_metric([value], counts[name, value])
                    yield family
                for name, (meaning, figure) in gauges.items():
                    yield GaugeMetricFamily(f"samerun_{name}", meaning, figure)

        registry = CollectorRegistry()
        registry.register(Figures())
        ProcessCollector(registry=registry)
        ProcessCollector("samerun_worker", lambda: worker_pid, registry=registry)
        return generate_latest(registry)

    def _trouble(self, name: str, label: str, text: str, amount: int = 1) -> None:
        with self._lock:
            self.counts[name, label] += amount
            self._unsaid.setdefault((name, label), text)

    def _due(self, is_last: bool) -> list[str]:
        now = time.monotonic()
        with self._lock:
            kinds = [kind for kind in self._unsaid if is_last or now - self._said_at.get(kind, -_QUIET) >= _QUIET]
            self._said_at.update(dict.fromkeys(kinds, now))
            return [f"warning: {self._unsaid.pop(kind)} ({self.counts[kind]} so far)" for kind in kinds]

    def _write(self) -> None:
        is_last = False
        while not is_last:
            lines = list(self._lines.take(0.2))
            is_last = None in lines
            said = [f"samerun: {terminal.printable(text)}\n" for text in [*lines, *self._due(is_last)] if text]
            data = "".join(said).encode(errors="replace")
            with suppress(OSError):  # not through sys.stderr, whose lock a blocked thread would hold at exit
                while data:
                    data = data[os.write(2, data) :]
