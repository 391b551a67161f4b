"""A throwaway Postgres server on loopback."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Database:
    port: int
    psql: Path

    @property
    def url(self):
        return f"postgresql://desk@127.0.0.1:{self.port}/postgres"

    @property
    def emptying(self):
        """A command that forgets every conversation."""
        sql = "set client_min_messages = error; drop schema public cascade; create schema public"
        return shlex.join([str(self.psql), "-Xq", self.url, "-c", sql])


def programs():
    """The folder that has Postgres's programs, or None. Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


@contextmanager
def serving(port):
    folder = programs()
    user = "nobody" if os.getuid() == 0 else None  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory(prefix="desk-postgres-") as data:

        def run(program, *arguments):
            command = [folder / program, "--pgdata", data, *arguments]
            subprocess.run(command, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(data, user)
        run("initdb", "--username=desk", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log", f"{data}/log", "--options", options)
        try:
            yield Database(port, folder / "psql")
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
