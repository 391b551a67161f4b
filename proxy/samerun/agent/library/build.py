"""Compiles the library. The package's build runs this file before samerun is installed, so it imports nothing of it."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
TARGET = FOLDER / "libsamerun.so"

_FLAGS = (
    *("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE"),
    "-fno-delete-null-pointer-checks",  # the headers call some pointers never NULL that the kernel lets be
    "-Wl,-z,now",  # binding a symbol later is not safe after vfork
)


def compile_to(target: Path, more_flags: Sequence[str] = ()) -> None:
    """Raises OSError with no compiler, and CalledProcessError if it fails."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    draft = target.with_suffix(f".{os.getpid()}.tmp")  # a running agent has the old file mapped
    subprocess.run([*compiler, *_FLAGS, *more_flags, "-o", draft, *sorted(FOLDER.glob("*.c")), "-ldl"], check=True)
    draft.replace(target)


def build(target: Path) -> bool:
    """For an install. Gives whether there is a library: samerun works without one, and says what is off."""
    if sys.platform != "linux":
        return False
    try:
        compile_to(target, ["-Wno-error"])  # a newer compiler's new warning must not cost a user the library
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"samerun is built without its preloaded library: {error}", file=sys.stderr)
        target.unlink(missing_ok=True)  # one from older sources may not understand its settings
        return False
    return True


if __name__ == "__main__":
    compile_to(TARGET)
