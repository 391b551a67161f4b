"""The installed `samerun` command, in a process of its own."""

import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import yaml

SAMERUN = str(Path(sys.executable).with_name("samerun"))

# An agent that starts fast. Each argument is `URL` or `URL BODY`. It prints each status and body, and exits 0.
_FETCH = """
import sys, urllib.error, urllib.request
for argument in sys.argv[1:]:
    url, _, body = argument.partition(" ")
    try:
        answer = urllib.request.urlopen(url, body.encode() or None, timeout=30)
    except urllib.error.HTTPError as error:
        answer = error
    print(answer.status, answer.read().decode(), flush=True)
"""


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def fetch(*requests):
    return python(_FETCH, *requests)


def free_ports(count):
    """For servers that bind later. They lie below the range from which the kernel gives ports to other tests."""
    ports = []
    for port in random.SystemRandom().sample(range(10_000, 32_000), 200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("found no free port")


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


class Commands:
    """Calling it runs samerun in `folder`. No run may end in a traceback of samerun's."""

    def __init__(self, folder, way_out):
        self.folder, self._way_out, self._started = folder, way_out, []

    def start(self, *arguments, env=None, under=(), **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            [*under, SAMERUN, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self._way_out | (env or {}),
            start_new_session=True,
            **pipes | options,
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, input=None, **options):
        process = self.start(*arguments, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(input, timeout=180)
        assert not re.search(r'File ".*/(proxy/samerun|samerun_addons|samerun_cassettes|mitmproxy)/', err), err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def shell(self, line):
        """Runs a line as it would be pasted."""
        environment = os.environ | self._way_out
        return subprocess.run(
            ["bash", "-c", line], cwd=self.folder, env=environment, capture_output=True, text=True, timeout=180
        )

    def serve(self, *arguments, **options):
        """Starts `samerun serve` on a free port. The process has `url` and `certificate`; `log()` is its output."""
        log = self.folder / f"serve-{len(self._started)}.log"
        with log.open("w") as file:
            process = self.start("serve", *arguments, "--listen=127.0.0.1:0", "--ca-dir=ca", stderr=file, **options)
        process.log, process.certificate = log.read_text, self.folder / "ca" / "ca.pem"
        until(lambda: " at http://" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        process.url = re.search(r" at (http://[\d.:]+)", process.log())[1]
        return process

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def cassette(self, *calls, name="run.yaml", **fields):
        """Writes a YAML cassette. A call is its entry, or a URL that is answered with `ok`."""
        entries = [
            {"request": {"url": call}, "response": {"body": "ok"}} if isinstance(call, str) else call for call in calls
        ]
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(yaml.safe_dump({"samerun": 1, **fields, "calls": entries}))
        return name

    def stop(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                pipe.close()
