"""The library that is preloaded into an agent on Linux, and the settings that it is given. `library.h` describes it."""

import atexit
import os
import re
import sys
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from samerun_cassettes.errors import SamerunError

PATH = Path(__file__).with_name("libsamerun.so")
VARIABLE = "SAMERUN_LIBRARY"
MOST_COMMANDS = 64

_END = "\x1f"
_LONGEST = 16_000
_SPECIAL = re.compile("[ :$]")  # to the loader, which has no way to quote them


class Plan(NamedTuple):
    """What the library is to do in one agent."""

    intercepts: bool = False
    clock_start: int | None = None  # the Unix time at which the wall clock starts; None leaves it alone
    commands: tuple[str, ...] = ()  # globs, with only * and ?
    # What runs in place of such a command. It is given marks of samerun's variables, `Wiring.control` and the command.
    stub: tuple[str, ...] = ()


class Wiring(NamedTuple):
    """Where one agent finds samerun."""

    proxy_port: int
    redirect_port: int = 0
    control: str = ""  # the abstract name of a Unix socket
    is_only_seal: bool = False  # a seal was wanted, and there is no namespace
    certificate: Path | None = None  # the proxy's, in a folder that can be written, if it is not this user's own


def why_absent() -> str:
    """Empty if the library can be used."""
    if not is_supported():
        return "samerun's preloaded library needs Linux"
    if not PATH.exists():
        return "samerun was installed with no C compiler (cc), and lacks its preloaded library until it is reinstalled"
    try:
        _loaded_as()
    except OSError as error:
        return f"LD_PRELOAD cannot name {PATH}, and no link to it can be made ({error.strerror})"
    return ""


def is_supported() -> bool:
    return sys.platform == "linux"


@cache
def _loaded_as() -> str:
    """The library's path, or where LD_PRELOAD cannot hold that, a link that lasts as long as this process."""
    if not _SPECIAL.search(str(PATH)):
        return str(PATH)
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="samerun-", dir="/tmp" if _SPECIAL.search(tempfile.gettempdir()) else None)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.chmod(folder, 0o755)  # the agent may become another user
    link = Path(folder, PATH.name)
    link.symlink_to(PATH)
    return str(link)


def preloading(environment: Mapping[str, str]) -> dict[str, str]:
    """The user's own libraries stay, and stay first, as a sanitizer's must."""
    theirs = [one for one in re.split("[ :]", environment.get("LD_PRELOAD", "")) if one and one != _loaded_as()]
    return {"LD_PRELOAD": ":".join([*theirs, _loaded_as()])}


def settings(plan: Plan, wiring: Wiring, restored: Mapping[str, str]) -> dict[str, str]:
    """`restored` are the variables that a child is given again if its parent has removed them."""
    items = [f"l{_loaded_as()}", f"s{wiring.control}", f"p{wiring.proxy_port}", f"r{wiring.redirect_port}"]
    if plan.clock_start is not None:  # this is called as the agent starts, however long it has been queued
        items.append(f"t{plan.clock_start - int(time.time())}")
    if plan.intercepts:
        items.append("i")
    if wiring.is_only_seal:
        items.append("o")
    items += [f"v{name}={value}" for name, value in restored.items()]
    if plan.commands:
        items += [f"c{glob}" for glob in plan.commands]
        items += [f"x{word}" for word in (*plan.stub, wiring.control)]
    text = "".join(item.replace(_END, "?") + _END for item in items)
    if len(os.fsencode(text)) > _LONGEST:
        raise SamerunError(f"the commands and variables for the preloaded library pass {_LONGEST} bytes")
    return {VARIABLE: text}
