"""The kernel's counts of what failed inside the seal. They cover every language, and errors that were swallowed."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple


class Failures(NamedTuple):
    outward: int = 0  # connections and lookups that had nowhere to go
    loopback: int = 0  # connections to a local port on which nothing inside the seal listens


class Counters:
    """Opened while a process of the namespace lives, the files can be read after it has gone."""

    def __init__(self, pid: int, stack: ExitStack) -> None:
        self._four = stack.enter_context(Path(f"/proc/{pid}/net/snmp").open())  # noqa: SIM115
        self._six = None
        with suppress(FileNotFoundError):  # a kernel without IPv6
            self._six = stack.enter_context(Path(f"/proc/{pid}/net/snmp6").open())  # noqa: SIM115

    def read(self) -> Failures:
        rows = [line.split() for line in self._four]
        counts = {
            names[0] + name: int(value)
            for names, values in zip(rows[::2], rows[1::2], strict=True)
            for name, value in zip(names[1:], values[1:], strict=True)
        }
        counts |= {name: int(value) for name, value in map(str.split, self._six or ())}
        # NoPorts is a question for a resolver on loopback, as systemd and Docker have.
        outward = ("Ip:OutNoRoutes", "Ip6OutNoRoutes", "Udp:NoPorts", "Udp6NoPorts")
        return Failures(sum(counts.get(name, 0) for name in outward), counts.get("Tcp:AttemptFails", 0))
