"""What is known of an agent's addresses before it connects. It does no I/O."""

from collections.abc import Iterable
from functools import cached_property
from urllib.parse import urlsplit

from samerun.intercept.attempts import Address
from samerun_cassettes.config import Config, host_matches
from samerun_cassettes.model import Cassette, Request

WEB_PORTS = (80, 443)


def _address(url: str) -> Address | None:
    parts = urlsplit(url)
    port = parts.port or {"http": 80, "ws": 80, "https": 443, "wss": 443}.get(parts.scheme)
    return Address(parts.hostname, port) if parts.hostname and port else None


class Policy:
    """With no cassette it is a recording's. A replay's knows what the recording called, and what it could not reach."""

    def __init__(
        self,
        config: Config,
        cassette: Cassette | None = None,
        *,
        hosts: Iterable[str] = (),
        allowed_ports: Iterable[int] = (),
        goes_live: bool = False,
        has_way_out: bool = False,
    ) -> None:
        """`hosts` are the cassette's URLs, one for each host. `has_way_out` is that samerun itself has a proxy."""
        self.is_replay, self.goes_live, self.has_way_out = cassette is not None, goes_live, has_way_out
        self.commands = (cassette.run.process.commands if cassette else {}) | config.commands
        self.allowed_ports = frozenset(allowed_ports)
        self._config, self._cassette = config, cassette
        self._recorded = {address.plain for url in hosts if (address := _address(url))}
        noted = cassette.outcome.uncaptured if cassette and cassette.outcome else ()
        self._noted = {(one.kind, one.what) for one in noted}

    def was_called(self, address: Address) -> bool:
        """A client with a resolver of its own shows no name until it speaks, so for a bare address the port decides."""
        if address.is_local or address.is_numeric:
            return any(one.port == address.port for one in self._recorded)
        return address in self._recorded

    def was_answered_at(self, port: int) -> bool:
        """On loopback. A recording made with no library holds what the agent's own server answered."""
        return port in self._answering_ports

    @cached_property
    def _answering_ports(self) -> set[int]:
        calls = self._cassette.calls if self._cassette else ()
        addresses = [_address(call.request.url) for call in calls if call.response]
        return {address.port for address in addresses if address and address.is_local}

    def was_looked_up(self, name: str) -> bool:
        return any(one.host == name for one in self._recorded)

    def was_unresolved(self, name: str) -> bool:
        return ("unresolved", name) in self._noted and not self.was_looked_up(name)

    def was_unreachable(self, address: Address) -> bool:
        return ("unreachable", str(address.plain)) in self._noted and not self.was_called(address)

    def was_not_http(self, address: Address) -> bool:
        return ("connection", str(address.plain)) in self._noted and not self.was_called(address)

    def is_configured(self, address: Address) -> bool:
        """Whether a rule treats it as a web service: one for its very port, for a path of it, or with another name."""
        by_path = [glob.partition("/")[0] for glob in self._config.hosts if "/" in glob]
        by_path += [call.host for call in self._config.defaults.side_calls]
        for spelling in map(str, address.spellings):
            rules = self._config.rules(Request("GET", f"http://{spelling}/"))
            has_path = any(glob != "*" and host_matches(glob, spelling) for glob in by_path)
            if rules.alias or has_path or (spelling in self._config.hosts and not rules.skip):
                return True
        return False

    def carries_http(self, address: Address) -> bool:
        """For TLS that does not say. A database's cannot be opened to look: it may pin its server's certificate."""
        return address.port in (443, 8443) or self.was_called(address) or self.is_configured(address)
