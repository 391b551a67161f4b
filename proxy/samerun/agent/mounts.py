"""A mount namespace in which the agent sees a workspace at its recorded path, and its writes are thrown away.

Nothing here changes the disk. A folder is `shielded` by an overlay whose upper half is in memory. A path that does
not exist is made in a `replica` of its nearest ancestor: a tmpfs into which that folder's entries are bound.
Folders are held by descriptor, since their paths are covered as the work goes on.

This file imports only the standard library: `--preload` runs it under the agent's own interpreter.
"""

import ctypes
import os
import re
import stat
from contextlib import ExitStack
from typing import TypedDict

from samerun.agent import namespace

_READ_ONLY, _REMOUNT, _BIND, _MOVE, _RECURSIVE, _SLAVE, _DETACH = 1, 32, 4096, 8192, 16384, 1 << 19, 2
_LOCKED_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec; statvfs and mount number these alike
_LIBC = ctypes.CDLL(None, use_errno=True)


class Mounts(TypedDict):
    """Plain data, since it may travel as JSON. Every path is absolute."""

    scratch: str  # an empty folder
    files: str  # the workspace as it was
    path: str  # where the agent is to see it
    shielded: "list[str]"
    borrowed: "list[list[str]]"  # a folder of the checkout, and its place among the files
    read_only: "list[list[str]]"  # likewise
    folder: str  # to start in
    refusal: str  # a file for why it failed


def _check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = (os.fsencode(source), os.fsencode(target), kind.encode() or None)
    _check(_LIBC.mount(*names, ctypes.c_ulong(flags), options.encode() or None), target)


def new_namespace() -> None:
    """Raises OSError where mounts are not allowed. No later mount reaches the machine's own namespace."""
    outside = namespace.current("mnt")
    namespace.unshare(namespace.MOUNTS)
    if namespace.current("mnt") == outside:
        raise OSError("the system gave no new namespace")
    _mount("none", "/", flags=_RECURSIVE | _SLAVE)


def _mount_points() -> "list[str]":
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split()[4] for line in file]
    return [os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), one)) for one in escaped]


def _is_inside(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


class _Mounter:
    def __init__(self, scratch: str, stack: ExitStack, points: "list[str]") -> None:
        self._stack, self._layers, self._points = stack, 0, points
        _mount("tmpfs", scratch, "tmpfs")
        self._memory = self.hold(scratch)
        with open("/proc/self/uid_map") as file:
            self._is_root = file.read().split()[2:3] == ["4294967295"]

    def hold(self, path: str) -> str:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._stack.callback(os.close, descriptor)
        return f"/proc/self/fd/{descriptor}"

    def _new_folder(self) -> str:
        self._layers += 1
        os.mkdir(folder := f"{self._memory}/{self._layers}")
        return folder

    def shield(self, held: str, real_path: str, target: str) -> None:
        """An overlay would hide a mount below the folder, so such a folder is shielded an entry at a time."""
        import shutil  # few runs need it, and every start would pay

        if not any(point != real_path and _is_inside(point, real_path) for point in self._points):
            upper, extra = self._new_folder(), "redirect_dir=on" if self._is_root else "userxattr"
            shutil.copystat(held, upper)
            lower = self.hold(held)
            _mount(
                "overlay",
                target,
                "overlay",
                0,
                f"lowerdir={lower},upperdir={upper},workdir={self._new_folder()},{extra}",
            )
            return
        source = self.hold(held)
        _mount("tmpfs", target, "tmpfs", options=f"mode={stat.S_IMODE(os.stat(source).st_mode):o}")
        for name in os.listdir(source):
            inner, place = f"{source}/{name}", f"{target}/{name}"
            if os.path.islink(inner) or (os.path.isfile(inner) and os.access(inner, os.R_OK)):
                shutil.copy2(inner, place, follow_symlinks=False)
            elif os.path.isdir(inner):
                os.mkdir(place)
                if os.access(inner, os.R_OK):
                    self.shield(inner, f"{real_path}/{name}", place)

    def replicate(self, folder: str) -> None:
        """New entries of the folder are then thrown away. Those that it has stay real."""
        replica = self._new_folder()
        _mount("tmpfs", replica, "tmpfs", options=f"mode={stat.S_IMODE(os.stat(folder).st_mode) | 0o200:o}")
        for name in os.listdir(folder):
            inner, place = os.path.join(folder, name), f"{replica}/{name}"
            try:
                if os.path.islink(inner):
                    os.symlink(os.readlink(inner), place)
                    continue
                if os.path.isdir(inner):
                    os.mkdir(place)
                else:
                    os.mknod(place)
                _mount(inner, place, flags=_BIND | _RECURSIVE)
            except FileNotFoundError:  # it has gone meanwhile
                continue
        if folder != "/":
            _mount(replica, folder, flags=_MOVE)
            return
        os.chdir(replica)  # chroot would do, but then the agent could make no sandbox of its own
        _check(_LIBC.pivot_root(b".", b"."), folder)
        _check(_LIBC.umount2(b".", _DETACH), folder)
        os.chdir("/")


def _bind_read_only(held: str, target: str) -> None:
    _mount(held, target, flags=_BIND | _RECURSIVE)
    _mount("none", target, flags=_BIND | _REMOUNT | _READ_ONLY | os.statvfs(target).f_flag & _LOCKED_FLAGS)


def _arrange(mounts: Mounts, stack: ExitStack) -> None:
    new_namespace()
    points = _mount_points()
    mounter, path = _Mounter(mounts["scratch"], stack, points), mounts["path"]
    for theirs, place in mounts["borrowed"]:
        mounter.shield(theirs, theirs, place)
    for theirs, place in mounts["read_only"]:
        _bind_read_only(theirs, place)
    ancestor = path
    while not os.path.isdir(ancestor):
        ancestor = os.path.dirname(ancestor)
    ancestor = os.path.realpath(ancestor)
    if not os.path.isdir(path) and not any(_is_inside(ancestor, folder) for folder in mounts["shielded"]):
        mounter.replicate(ancestor)
        mounter = _Mounter(mounts["scratch"], stack, points)  # the first one's folder may be out of reach now
    files = mounter.hold(mounts["files"])
    for folder in mounts["shielded"]:
        mounter.shield(folder, folder, folder)
    os.makedirs(path, exist_ok=True)
    _mount(files, path, flags=_BIND | _RECURSIVE)
    os.chdir(mounts["folder"])  # the old working folder is still the real one


def enter(mounts: Mounts) -> None:
    """If a mount is refused, this process ends, and the agent never runs."""
    with open(mounts["refusal"], "w", errors="replace") as refusal:
        try:
            with ExitStack() as stack:
                _arrange(mounts, stack)
        except OSError as error:
            print(f"{error.filename}: {error.strerror or error}", file=refusal, flush=True)
            os._exit(125)
