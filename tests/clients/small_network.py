"""`python -m tests.clients.small_network FOLDER`: a network with a name server, a hosts file and one remote service.

It makes namespaces of its own, prints its process id and the service's port, and lasts until its input ends. The
service is at `REMOTE` and on loopback, for HTTP and HTTPS alike, on that port and on 80 and 443.
"""

import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from tests.harness import services

REMOTE, NAME_SERVER = "192.0.2.10", "192.0.2.53"
IN_HOSTS, IN_DNS = "hosts.test", "dns.test"


def answer_names(server):
    known = b"".join(bytes([len(label)]) + label for label in IN_DNS.encode().split(b".")) + b"\0"
    while True:
        query, sender = server.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        is_known = question[:-4].lower() == known
        has_address = is_known and question[-4:-2] == b"\0\1"
        head = query[:2] + struct.pack("!5H", 0x8180 if is_known else 0x8183, 1, has_address, 0, 0)
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(REMOTE)
        server.sendto(head + question + record * has_address, sender)


def serve(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a new network namespace"
    assert os.readlink("/proc/self/ns/mnt") != sys.argv[2], "this is not a new mount namespace"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in (REMOTE, NAME_SERVER):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    files = {"hosts": f"127.0.0.1 localhost\n{REMOTE} {IN_HOSTS}\n", "resolv.conf": f"nameserver {NAME_SERVER}\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)

    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind((NAME_SERVER, 53))
    threading.Thread(target=answer_names, args=(names,), daemon=True).start()
    trust = services.Trust(folder)
    for_every_name = SimpleNamespace(context=lambda *hosts: trust.context(*hosts, IN_HOSTS, IN_DNS))
    service = services.Services(for_every_name)
    for port in (80, 443, service.port):
        service.also_at(REMOTE, port)
    print(os.getpid(), service.port, flush=True)
    for _ in sys.stdin:  # each line asks how many connections have come
        print(service.connections, flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        unshare = ["unshare", "--net", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
        os.execvp("unshare", [*unshare, *sys.orig_argv, os.readlink("/proc/self/ns/mnt")])
    serve(Path(sys.argv[1]))
