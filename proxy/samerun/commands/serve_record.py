"""`samerun serve record`."""

import asyncio
import gc
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from samerun.commands import serving
from samerun.spool import memory
from samerun.spool.draft import Bounds
from samerun.spool.monitor import Monitor
from samerun.spool.worker_link import WorkerLink
from samerun.threads import in_thread
from samerun_addons.engine.heads import target_of
from samerun_addons.engine.server import Engine
from samerun_addons.fleet.control import RouteAnswer
from samerun_addons.fleet.recorder import FleetRecorder, Ingress
from samerun_addons.fleet.router import address_of
from samerun_addons.sockets import descriptors
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config, seconds
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.store.base import StoreError
from samerun_cassettes.store.folder import Folder
from samerun_cassettes.store.opening import store_at

_STORING = 15.0  # seconds, after the drain; together they fit the 30 that Kubernetes allows
_FRESH_FIGURES = 1.0  # seconds for which /metrics waits for a busy worker, before it gives the last that it has


class RecorderOptions(NamedTuple):
    store: str
    run_by: Sequence[str]
    ingress: Sequence[tuple[str | None, int, str]]  # the host and port to listen on, and the service's URL
    labels: dict[str, str]
    spool: Path | None
    spool_size: int  # MiB
    drain: float


def _gauges(worker: WorkerLink, recorder: FleetRecorder) -> dict[str, tuple[str, float]]:
    status = worker.status
    return {
        "worker_up": ("Whether the process that writes runs down is running.", worker.is_up),
        "runs_in_flight": ("Runs that have not ended.", len(recorder.runs)),
        "runs_held": ("Ended runs that `keep` can still save.", status.runs_held),
        "runs_sealing": ("Kept runs that wait to be compressed and shaped.", status.runs_sealing),
        "calls_open": ("Calls that wait for their answer.", recorder.open_calls),
        "backlog_bytes": ("Calls that wait to be written to the spool.", worker.backlog.used + status.backlog_bytes),
        "spool_bytes": ("Runs in flight, held or waiting to be encoded.", status.spool_bytes),
        "outbox_bytes": ("Encoded cassettes that wait for the store.", status.outbox_bytes),
        "outbox_cassettes": ("Encoded cassettes that wait for the store.", status.outbox_cassettes),
    }


def _tune() -> None:
    # The event loop gives up the interpreter at every socket call, and would wait 5 ms behind a batch of jobs.
    sys.setswitchinterval(0.001)
    memory.keep_giving_back()
    gc.freeze()
    gc.set_threshold(20_000)


async def _tick(recorder: FleetRecorder, every: float) -> None:
    while True:
        await asyncio.sleep(every)
        try:
            recorder.tick()
        except Exception as error:
            recorder.fault(error)


async def _until(condition: Callable[[], bool], deadline: float) -> None:
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


async def _serve(
    worker: WorkerLink,
    endpoint: serving.Endpoint,
    settings: RecorderOptions,
    listener: socket.socket,
    ingresses: Sequence[tuple[socket.socket, str]],
    certificate: Path,
) -> None:
    async def metrics(run_id: str, body: bytes) -> RouteAnswer:
        await asyncio.wait([asyncio.wrap_future(worker.refresh())], timeout=_FRESH_FIGURES)
        # In a thread, since the first time loads a library.
        page = await in_thread(partial(monitor.exposition, _gauges(worker, recorder), worker.pid))
        return RouteAnswer(200, page, "text/plain; version=0.0.4; charset=utf-8")

    def untrusted(host: str) -> None:
        monitor.error("client", f"a client gave up on samerun's certificate for {host}; it has to trust {certificate}")

    monitor, config = worker.monitor, worker.config
    folder = worker.started.result().folder
    recorder = FleetRecorder(worker, config, settings.run_by, endpoint.token, listener.getsockname()[1], metrics)
    on_full = descriptors.warning(lambda note: monitor.error("client", note))
    engine, entrances = Engine(certificate.parent, Upstream()), []
    for ingress, url in ingresses:
        origin = target_of(url)
        is_local = address_of(origin.host) == "loopback"  # which no other proxy could reach
        way = Engine(certificate.parent, Upstream(serving.without_proxies())) if is_local else engine
        entrances.append(
            await way.listen(ingress, Ingress(recorder, origin.host, origin.port), origin=origin, on_full=on_full)
        )
        monitor.say(f"ingress on {serving.url_of(ingress)} for {origin.url('')}")
    proxy = await engine.listen(listener, recorder, token=endpoint.token, on_untrusted=untrusted, on_full=on_full)
    _tune()
    ticking = asyncio.create_task(_tick(recorder, min(max(seconds(config.store.idle) / 4, 0.02), 1)))
    waits = f"in {folder}" if folder else "in memory"
    monitor.say(
        f"recording to {settings.store} at {serving.url_of(listener)}; clients trust {certificate}; runs wait {waits}"
    )
    await serving.until_stopped()

    recorder.control.draining, deadline = True, time.monotonic() + settings.drain
    monitor.say(f"draining {recorder.open_calls} open calls")
    for entrance in entrances:
        entrance.stop_accepting()
    # The proxy's own port stays open: a service needs it to finish its answers, and /health has to say 503.
    await _until(lambda: not (recorder.open_calls or recorder.open_ingress), deadline)
    ticking.cancel()
    recorder.stop()  # before the calls that are still open are cut, which would look like their failure
    await asyncio.gather(*[listening.close() for listening in (*entrances, proxy)])
    recorder.stop()  # whatever came in meanwhile


def run(endpoint: serving.Endpoint, config: Config, settings: RecorderOptions) -> int:
    listener, certificate = endpoint.open()
    ingresses = [(serving.bind(host or endpoint.address[0], port), url) for host, port, url in settings.ingress]
    for _, url in ingresses:
        try:
            target_of(url)
        except ValueError as error:
            raise SamerunError(f"--ingress leads to {url}, which is not a valid URL") from error
        if any(serving.reaches(url, one) for one in (listener, *[ingress for ingress, _ in ingresses])):
            raise SamerunError(f"--ingress leads to {url}, which is samerun itself; give the service's own URL")
    monitor = Monitor()
    try:
        for name in serving.forget_own_proxy(listener):
            monitor.say(f"warning: {name} points at this proxy, so it is ignored")
        trusted = os.environ.get("SSL_CERT_FILE")
        if trusted and os.path.realpath(trusted) == os.path.realpath(certificate):
            del os.environ["SSL_CERT_FILE"]  # no real service is signed by it
            monitor.say("warning: SSL_CERT_FILE is this proxy's own certificate, so it is ignored")
        store = store_at(settings.store)
        if isinstance(store, Folder):
            try:
                store.create()
            except StoreError as error:  # the traffic has to flow all the same
                monitor.error("store", str(error))
        bounds = Bounds(settings.spool_size << 20)
        worker = WorkerLink(settings.store, config, monitor, settings.labels, settings.spool, bounds)
        try:
            asyncio.run(_serve(worker, endpoint, settings, listener, ingresses, certificate))
        finally:
            worker.close(_STORING)
    finally:
        monitor.close()
    return 0
