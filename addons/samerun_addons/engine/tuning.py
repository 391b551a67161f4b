"""Leaves out the parts of mitmproxy that the embedded engine never reaches. They are a third of its import."""

import sys
from types import ModuleType

# mitmproxy names their classes in annotations, in `isinstance`, and on the way to QUIC, which `connect` never takes.
_UNUSED = (
    "mitmproxy.options",
    "mitmproxy.proxy.layers.dns",
    "mitmproxy.proxy.layers.http._http3",
    "mitmproxy.proxy.layers.quic",
)


class _Absent:
    """Every class of a module that was left out."""

    def __init__(self, *arguments: object) -> None:
        raise NotImplementedError("samerun does not load this part of mitmproxy")


class _LeftOut(ModuleType):
    def __getattr__(self, name: str) -> type:
        if not name[0].isupper():
            raise AttributeError(name)
        return _Absent


def leave_out_unused() -> None:
    """Call it before mitmproxy is imported, and only in a process of samerun's own: it holds for every importer."""
    for name in _UNUSED:
        sys.modules.setdefault(name, _LeftOut(name))
