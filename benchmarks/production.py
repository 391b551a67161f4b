"""A day of production through one recording proxy, beside no proxy and stock `mitmdump -w`. Linux only.

    python -m benchmarks.production            # 6,000 runs, 100 at a time
    python -m benchmarks.production --kill     # kill -9 half way, restart, and check the store
    python -m benchmarks.production --no-ids   # the same load behind an ingress, with no id passed on and 2% failing

A run is six calls over TLS: model, tool, model, tool, tool, model. Each prompt repeats the history. Its text is
sentences drawn from Python's own documentation, so no two runs are alike. Of the 30% that fail, half end on a 500, and
half see only 200s and report the failure. CPU and memory are those of all the proxy's processes together.
Prints JSON, and exits 1 if a check fails.
"""

import argparse
import ast
import asyncio
import json
import multiprocessing
import os
import random
import re
import socket
import ssl
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from pydoc_data.topics import topics

from cryptography.hazmat.primitives import serialization

from benchmarks.proxies import cpu, family, peak_memory, resident
from samerun_addons.tls import authority
from samerun_addons.tls.certificates import Signer
from samerun_cassettes.config import Config
from samerun_cassettes.store import sources
from tests.harness.commands import free_ports

BIN = Path(sys.executable).parent
MODEL, TOOL = "localhost", "127.0.0.1"
HOSTS = (MODEL, TOOL, MODEL, TOOL, TOOL, MODEL)
DOCUMENTED = ("_pydecimal", "argparse", "difflib", "doctest", "inspect", "ipaddress", "pickletools", "smtplib")


def _sentences():
    texts = list(topics.values())
    for name in DOCUMENTED:
        tree = ast.parse(Path(sysconfig.get_path("stdlib"), f"{name}.py").read_text())
        owners = [node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)]
        texts += filter(None, map(ast.get_docstring, owners))
    found = re.split(r"(?<=[.!?]) ", " ".join(" ".join(texts).split()))
    return sorted({one for one in found if re.fullmatch(r"[A-Z][\w ,;:'’()-]{40,260}\.", one)})  # noqa: RUF001


SENTENCES = _sentences()
MEAN = statistics.mean(map(len, SENTENCES)) + 1


def text(seed, size):
    return " ".join(random.Random(seed).choices(SENTENCES, k=round(size / MEAN)))


SYSTEM = text("system", 3500)
TOOLS = [
    {"name": name, "description": text(name, 250), "input_schema": {"type": "object", "required": ["query"]}}
    for name in ("search", "read", "price")
]


NO_IDS = "--no-ids" in sys.argv  # read here, since the services' process has to know which runs fail


def fails(run):
    return run % 50 == 0 if NO_IDS else run % 10 < 3


def answer(run, step):
    if step == 5 and fails(run) and run % 20 < 10:
        return 500, {"type": "error", "error": {"type": "api_error", "message": f"run-{run}. Internal error"}}
    if HOSTS[step] == TOOL:
        return 200, {
            "ticket": f"run-{run}.",
            "score": step / 7,
            "text": text(f"{run}/{step}", 4500 if step == 1 else 2500),
        }
    uses = [
        {"type": "tool_use", "id": f"toolu_{run:08}{after}", "name": "search", "input": {"query": f"run-{run}."}}
        for after in {0: (1,), 2: (3, 4), 5: ()}[step]
    ]
    return 200, {
        "id": f"msg_{run:08}{step}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5",
        "content": [{"type": "text", "text": text(f"{run}/{step}", 500)}, *uses],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": {"input_tokens": 1500 * (step + 1), "output_tokens": 150},
    }


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)\ncontent-length: (\d+)", head)
    return head, await reader.readexactly(int(length[1])) if length else b""


def serve_services(listener, pem):
    async def serve(reader, writer):
        with suppress(OSError, EOFError):
            while True:
                head, _ = await read_message(reader)
                status, tree = answer(*map(int, re.search(rb"x-call: (\d+) (\d)", head).groups()))
                body = json.dumps(tree).encode()
                fields = b"content-type: application/json\r\ncontent-length: %d" % len(body)
                writer.write(b"HTTP/1.1 %d Answer\r\n%s\r\n\r\n%s" % (status, fields, body))
        writer.close()

    async def main():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        await (await asyncio.start_server(serve, sock=listener, ssl=context, backlog=1024)).serve_forever()

    asyncio.run(main())


@contextmanager
def services(folder):
    """Gives their port, and the certificate that they are trusted by."""
    trusted, signer, pem = authority.ensure(folder / "real"), Signer(folder / "real"), serialization.Encoding.PEM
    key = signer.host_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "host.pem").write_bytes(key + signer.certificate((MODEL, TOOL)).public_bytes(pem))
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        arguments = (listener, folder / "host.pem")
        process = multiprocessing.get_context("fork").Process(target=serve_services, args=arguments, daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1], trusted
        finally:
            process.kill()
            process.join()


class Fleet:
    """Agents that each keep their connections open, and take one run after another."""

    def __init__(self, port, trusted, proxy=None, reports=False):
        self.port, self.proxy, self.reports = port, proxy, reports
        self.ingress = (
            None  # a listening socket and the port before it, if the agents are one service that names no run
        )
        self.stalling = range(0)  # runs that get no further than their third call
        self.context = ssl.create_default_context(cafile=trusted)
        self.latencies, self.ended, self.progress, self.bytes, self.wrong = [], {}, {}, 0, 0

    async def connect(self, host):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.proxy or self.port)
        if host and self.proxy:
            writer.write(f"CONNECT {host}:{self.port} HTTP/1.1\r\nhost: {host}:{self.port}\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\n")
        if host:
            await writer.start_tls(self.context, server_hostname=host)
        return reader, writer

    async def post(self, link, path, headers, tree):
        body = json.dumps(tree).encode()
        head = f"POST {path} HTTP/1.1\r\n{headers}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        started = time.perf_counter()
        link[1].write(head.encode() + body)
        answer_head, answer_body = await read_message(link[0])
        size = len(head) + len(body) + len(answer_head) + len(answer_body)
        return int(answer_head[9:12]), json.loads(answer_body), time.perf_counter() - started, size

    async def one(self, run, links):
        messages = [{"role": "user", "content": f"run-{run}. {text(f'{run}/task', 1000)}"}]
        for step, host in enumerate(HOSTS):
            if step == 3 and run in self.stalling:
                return None
            key = f"x-api-key: fake-{'model' if host == MODEL else 'tool'}-key-0123456789abcdef"
            name = "" if self.ingress else f"x-samerun-run: run-{run}\r\n"
            headers = f"host: {host}:{self.port}\r\n{name}x-call: {run} {step}\r\n{key}\r\n"
            prompt = {"model": "claude-sonnet-5", "max_tokens": 1024, "system": SYSTEM, "tools": TOOLS}
            asked = ("/v1/messages", prompt | {"messages": messages})
            path, tree = asked if host == MODEL else (f"/search?page={step}", {"query": f"run-{run}."})
            status, got, took, size = await self.post(links[host], path, headers, tree)
            self.latencies.append(took)
            self.bytes += size
            self.progress[run] = step + 1
            self.wrong += (status, got) != answer(run, step)
            result = {"type": "tool_result", "tool_use_id": f"toolu_{run:08}{step}", "content": json.dumps(got)}
            if host == MODEL:
                messages += [{"role": "assistant", "content": got.get("content")}, {"role": "user", "content": []}]
            else:
                messages[-1]["content"].append(result)
        return status

    async def report(self, run, status, link):
        report = {"failed": fails(run)} if status == 200 else {}
        status, receipt, *_ = await self.post(link, f"/runs/run-{run}/end", "host: proxy\r\n", report)
        self.ended[run] = receipt | {"status": status}

    async def service(self, reader, writer):
        links = {host: await self.connect(host) for host in (MODEL, TOOL)}
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while True:
                _, body = await read_message(reader)
                status = await self.one(json.loads(body)["run"], links)
                writer.write(b"HTTP/1.1 %d Answer\r\ncontent-length: 2\r\n\r\n{}" % status)
        for _, link in (*links.values(), (reader, writer)):
            link.transport.abort()

    async def agent(self, runs):
        if self.ingress:
            links = {"": await self.connect(""), "ingress": await asyncio.open_connection("127.0.0.1", self.ingress[1])}
        else:
            links = {host: await self.connect(host) for host in (MODEL, TOOL, *[""] * self.reports)}
        try:
            for run in runs:
                if self.ingress:
                    headers = f"host: service\r\nx-samerun-run: run-{run}\r\n"
                    status, *_ = await self.post(links["ingress"], "/run", headers, {"run": run})
                else:
                    status = await self.one(run, links)
                if self.reports and status:
                    await self.report(run, status, links[""])
        finally:
            for _, writer in links.values():
                writer.transport.abort()

    def drive(self, runs, at_once, each_moment=lambda: None, may_fail=False):
        async def main():
            todo = iter(runs)
            if self.ingress:
                await asyncio.start_server(self.service, sock=self.ingress[0], backlog=1024)
            agents = asyncio.gather(*[self.agent(todo) for _ in range(at_once)], return_exceptions=may_fail)
            while not agents.done():
                await asyncio.wait([agents], timeout=0.05)
                each_moment()
            await agents

        started = time.perf_counter()
        asyncio.run(main())
        return time.perf_counter() - started


def gauge(port, name):
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        page = link.makefile().read()
    return sum(float(value) for value in re.findall(rf"(?m)^samerun_{name}(?:{{.*}})? (\S+)", page))


def settle(port):
    """Waits until all that was kept is in the store, so that its cost is counted."""
    quiet = 0
    while quiet < 3:
        busy = sum(gauge(port, name) for name in ("backlog_bytes", "runs_sealing", "outbox_cassettes"))
        quiet = 0 if busy else quiet + 1
        time.sleep(0.1)


class Bench:
    def __init__(self, folder, port, trusted):
        self.folder, self.port, self.trusted = folder, port, trusted

    @contextmanager
    def proxy(self, kind, store="store"):
        """Gives a process, and a fleet that goes through it."""
        port, port_before = free_ports(2)
        service = socket.create_server(("127.0.0.1", 0), backlog=1024)
        ingress = [f"--ingress={port_before}=http://127.0.0.1:{service.getsockname()[1]}"] if NO_IDS else []
        ours = [BIN / "samerun", "serve", kind, f"--listen=127.0.0.1:{port}", "--ca-dir=ca"]
        command, certificate = {
            "record": ([*ours, f"--store={store}", "--spool=spool", *ingress], "ca/ca.pem"),
            "replay": ([*ours, store], "ca/ca.pem"),
            "mitmdump": (
                [BIN / "mitmdump", "-q", "-w", "flows", "--listen-host=127.0.0.1", f"--listen-port={port}"]  # noqa: RUF005
                + ["--set=confdir=stock", f"--set=ssl_verify_upstream_trusted_ca={self.trusted}"],
                "stock/mitmproxy-ca-cert.pem",
            ),
        }[kind]
        environment = {name: value for name, value in os.environ.items() if not re.search("(?i)_proxy$|^samerun", name)}
        environment["SSL_CERT_FILE"] = str(self.trusted)
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stderr=log)
        try:
            while True:
                assert process.poll() is None, (self.folder / "log").read_text()
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            if kind == "record":
                gauge(port, "calls_total")  # the port listens before the proxy has loaded
            fleet = Fleet(self.port, self.folder / certificate, port, reports=kind != "mitmdump")
            if ingress and kind == "record":
                fleet.ingress = (service, port_before)
            yield process, fleet
        finally:
            service.close()
            process.terminate()
            process.wait()

    def measure(self, kind, runs, at_once, store="store"):
        def speed(fleet, took):
            cuts = statistics.quantiles(fleet.latencies, n=100)
            return {
                "calls_a_second": round(len(fleet.latencies) / took),
                "median_ms": round(cuts[49] * 1e3, 2),
                "p99_ms": round(cuts[98] * 1e3, 2),
                "kb_a_run": round(fleet.bytes / runs / 1e3, 1),
                "wrong_answers": fleet.wrong,
            }

        if kind == "direct":
            fleet = Fleet(self.port, self.trusted)
            return speed(fleet, fleet.drive(range(runs), at_once))
        with self.proxy(kind, store) as (process, fleet), peak_memory(process.pid) as peak:
            pids, memory = family(process.pid), {}  # the one that forwards comes first
            before = cpu(pids), cpu(pids[:1])

            def sample():
                memory[min(4 * len(fleet.progress) // runs, 3)] = round(resident(pids) / 1e6)

            figures = speed(fleet, fleet.drive(range(runs), at_once, sample))
            if kind == "record":
                started = time.perf_counter()
                settle(fleet.proxy)
                figures |= {"settled_s": round(time.perf_counter() - started, 1)}
                figures |= {"dropped": gauge(fleet.proxy, "dropped_total")}
            return figures | {
                "cpu_ms_a_call": round((cpu(pids) - before[0]) / len(fleet.latencies) * 1e3, 2),
                "of_that_forwarding": round((cpu(pids[:1]) - before[1]) / len(fleet.latencies) * 1e3, 2),
                "mb_at_each_quarter": list(memory.values()),
                "peak_mb": round(peak[0] / 1e6),
            }

    def stored(self):
        """Each run's full cassette, by its number. Every file is read, so a damaged one raises."""
        files = [path for tier in ("full", "shape") for path in (self.folder / "store" / tier).iterdir()]
        cassettes = [sources.read(str(path), Config(), None) for path in files]
        full = {int(one.run.id.removeprefix("run-")): one for one in cassettes if one.run.tier == "full"}
        named = {
            run: {number for call in one.calls for number in re.findall(rb"run-(\d+)\.", call.request.body)}
            for run, one in full.items()
        }
        return full, {
            "each run has one full cassette and one shape": len(files) == 2 * len(full),
            "no cassette holds another run's call": all(named[run] == {b"%d" % run} for run in full),
        }

    def day(self, runs, at_once, compare):
        figures = {kind: self.measure(kind, runs, at_once) for kind in ["record", *["mitmdump", "direct"] * compare]}
        if compare:
            kinds = ("record", "mitmdump", "direct")
            figures["one_at_a_time"] = {kind: self.measure(kind, min(runs, 200), 1, "other") for kind in kinds}
        full, checks = self.stored()
        with self.proxy("replay") as (_, fleet):
            fleet.drive(sorted(full), min(at_once, 20))
        failed = {run for run in range(runs) if fails(run)}
        sampled, rest = len(full.keys() - failed), runs - len(failed)
        sizes = {t: sum(p.stat().st_size for p in (self.folder / "store" / t).iterdir()) for t in ("full", "shape")}
        figures["store"] = {
            "failed": len(full.keys() & failed),
            "sampled": sampled,
            "traffic_mb": round(fleet.bytes / 1e6, 1),
            **{f"{tier}_mb": round(size / 1e6, 2) for tier, size in sizes.items()},
        }
        figures["store"]["meets_15_mb_for_6000_runs"] = sum(sizes.values()) * 6000 / runs < 15e6
        verdicts = [(result["verdict"], result["played"]) for result in fleet.ended.values()]
        return figures, checks | {
            "every answer came through unchanged": not figures["record"]["wrong_answers"],
            "every failed run is kept": all(run in full and full[run].outcome.failed for run in failed),
            "about 1% of the rest are kept": abs(sampled - rest / 100) <= 3 * (rest / 100) ** 0.5 + 1,
            "every kept cassette replays": verdicts == [("matched", 6)] * len(full) and not fleet.wrong,
            "the store is under a fifth of the traffic": sum(sizes.values()) < fleet.bytes / 5,
            "memory stays under 300 MB": figures["record"]["peak_mb"] < 300,
        }

    def day_with_no_ids(self, runs, at_once):
        figures = {"record": self.measure("record", runs, at_once)}
        store = self.folder / "store"
        kept = {}
        for name in sources.find([str(store)], Config()):
            one = sources.read(name, Config(), None)
            kept[int(one.run.id.removeprefix("run-"))] = (one.outcome, len(one.calls))
        with self.proxy("replay") as (_, fleet):
            fleet.drive(sorted(kept), 2)
        sizes = {kind.name: sum(path.stat().st_size for path in kind.iterdir()) for kind in store.iterdir()}
        failed = [run for run in range(runs) if fails(run)]
        figures["store"] = {
            "failed": len(kept.keys() & failed),
            "sampled": len(kept.keys() - failed),
            "calls_carried": sum(calls for _, calls in kept.values()),
            "calls_stored": sum(len(sources.read(str(p), Config(), None).calls) for p in (store / "shared").iterdir()),
            **{f"{kind}_mb": round(size / 1e6, 2) for kind, size in sizes.items()},
        }
        verdicts = [(result["verdict"], result["played"]) for result in fleet.ended.values()]
        return figures, {
            "every answer came through unchanged": not figures["record"]["wrong_answers"],
            "every failed run is kept": all(run in kept and kept[run][0].failed for run in failed),
            "every kept cassette replays": verdicts == [("matched", 6)] * len(kept) and not fleet.wrong,
            "memory stays under 300 MB": figures["record"]["peak_mb"] < 300,
        }

    def crash(self, runs, at_once):
        # On a slow machine the default would end the stalled runs before the kill.
        (self.folder / "samerun.yaml").write_text("store: {idle: 1h}")
        with self.proxy("record") as (process, fleet):
            fleet.stalling = range(5)
            fleet.drive(range(runs), at_once, lambda: len(fleet.ended) >= runs // 2 and process.kill(), may_fail=True)
        with self.proxy("record") as (_, restarted):
            settle(restarted.proxy)
        full, checks = self.stored()
        finished = [run for run, receipt in fleet.ended.items() if receipt.get("kept")]
        # A call of the last moment may not have reached the spool, so only the stalled runs are known to the call.
        in_flight = [run for run, calls in fleet.progress.items() if calls < 6]
        unfinished = [run for run, one in full.items() if one.outcome is None]
        figures = {"ended": len(fleet.ended), "kept": len(finished), "in_flight": len(in_flight)}
        return figures | {"of_those_stored": len(set(in_flight) & set(unfinished))}, checks | {
            "no finished run is lost": bool(finished)
            and all(run in full and full[run].complete and len(full[run].calls) == 6 for run in finished),
            "runs in flight are kept as unfinished": all(
                run in unfinished and len(full[run].calls) == 3 for run in fleet.stalling
            ),
        }


def main():
    parser = argparse.ArgumentParser(
        allow_abbrev=False, description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=6000)
    parser.add_argument("--at-once", type=int, default=100)
    parser.add_argument("--alone", action="store_true", help="leave out mitmdump, and the runs with no proxy")
    parser.add_argument("--kill", action="store_true")
    parser.add_argument("--no-ids", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, services(Path(name)) as (port, trusted):
        bench, load = Bench(Path(name), port, trusted), (options.runs, options.at_once)
        if options.no_ids:
            figures, checks = bench.day_with_no_ids(*load)
        else:
            figures, checks = bench.crash(*load) if options.kill else bench.day(*load, not options.alone)
    print(json.dumps({"figures": figures, "checks": checks}, indent=1))
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
