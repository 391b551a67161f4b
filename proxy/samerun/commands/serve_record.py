"""`samerun serve record`."""

import asyncio
import gc
import os
import resource
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from samerun.commands import serving
from samerun.spool import memory
from samerun.spool.monitor import Events
from samerun.spool.writer import Bounds, Keeper
from samerun_addons.engine.heads import target_of
from samerun_addons.engine.server import Engine
from samerun_addons.fleet.control import Answer
from samerun_addons.fleet.recorder import FleetRecorder, Ingress
from samerun_addons.fleet.router import place_of
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config, seconds
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.store.base import StoreError, store_at
from samerun_cassettes.store.folder import Folder

_STORING = 15.0  # seconds, after the drain; together they fit the 30 that Kubernetes allows


class Settings(NamedTuple):
    store: str
    run_by: Sequence[str]
    ingress: Sequence[tuple[str | None, int, str]]  # the host and port to listen on, and the service's URL
    labels: dict[str, str]
    spool: Path | None
    spool_size: int  # MiB
    drain: float


def _gauges(keeper: Keeper, recorder: FleetRecorder) -> dict[str, tuple[str, Callable[[], float]]]:
    return {
        "runs_in_flight": ("Runs that have not ended.", lambda: len(recorder.runs)),
        "runs_held": ("Ended runs that `keep` can still save.", lambda: len(keeper.held)),
        "runs_sealing": ("Kept runs that wait to be compressed and shaped.", lambda: keeper.packer.waiting),
        "calls_open": ("Calls that wait for their answer.", lambda: recorder.open_calls),
        "backlog_bytes": ("Calls that wait to be written to the spool.", lambda: keeper.backlog.used),
        "spool_bytes": ("Runs in flight, held or waiting to be sealed.", lambda: keeper.room.used),
        "outbox_bytes": ("Sealed cassettes that wait for the store.", lambda: keeper.courier.room.used),
        "outbox_cassettes": ("Sealed cassettes that wait for the store.", lambda: len(keeper.courier.waiting)),
    }


def _tune() -> None:
    # The event loop gives up the interpreter at every socket call, and would wait 5 ms behind the sealing of a run.
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(20_000)
    with suppress(ValueError, OSError):  # each client takes two descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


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


async def _run(
    keeper: Keeper,
    place: serving.Place,
    settings: Settings,
    listener: socket.socket,
    doors: Sequence[tuple[socket.socket, str]],
    certificate: Path,
) -> None:
    async def metrics(run_id: str, body: bytes) -> Answer:
        return Answer(200, events.exposition(_gauges(keeper, recorder)), "text/plain; version=0.0.4; charset=utf-8")

    def untrusted(host: str) -> None:
        events.error("client", f"a client gave up on samerun's certificate for {host}; it has to trust {certificate}")

    events, config = keeper.events, keeper.config
    recorder = FleetRecorder(keeper, config, settings.run_by, place.token, listener.getsockname()[1], metrics)
    engine, entrances = Engine(certificate.parent, Upstream()), []
    for door, url in doors:
        origin = target_of(url)
        is_local = place_of(origin.host) == "loopback"  # which no other proxy could reach
        way = Engine(certificate.parent, Upstream(serving.without_proxies())) if is_local else engine
        entrances.append(await way.listen(door, Ingress(recorder, origin.host, origin.port), origin=origin))
        events.say(f"ingress on {serving.url_of(door)} for {origin.url('')}")
    proxy = await engine.listen(listener, recorder, token=place.token, on_untrusted=untrusted)
    _tune()
    ticking = asyncio.create_task(_tick(recorder, min(max(seconds(config.store.idle) / 4, 0.02), 1)))
    trimming = asyncio.create_task(memory.give_back())
    waits = f"in {keeper.spool.folder}" if keeper.on_disk else "in memory"
    events.say(
        f"recording to {settings.store} at {serving.url_of(listener)}; clients trust {certificate}; runs wait {waits}"
    )
    await serving.until_stopped()

    recorder.control.draining, deadline = True, time.monotonic() + settings.drain
    events.say(f"draining {recorder.open_calls} open calls")
    for entrance in entrances:
        entrance.stop_accepting()
    await _until(lambda: not recorder.open_ingress, deadline)  # a service still needs the proxy to answer those
    proxy.stop_accepting()
    await _until(lambda: not (recorder.open_calls or recorder.open_ingress), deadline)
    ticking.cancel()
    trimming.cancel()
    await asyncio.gather(*[listening.close() for listening in (*entrances, proxy)])
    recorder.stop()


def serve(place: serving.Place, config: Config, settings: Settings) -> int:
    listener, certificate = place.open()
    doors = [(serving.bind(host or place.address[0], port), url) for host, port, url in settings.ingress]
    for _, url in doors:
        try:
            target_of(url)
        except ValueError as error:
            raise SamerunError(f"--ingress leads to {url}, which is not a valid URL") from error
        if any(serving.reaches(url, one) for one in (listener, *[door for door, _ in doors])):
            raise SamerunError(f"--ingress leads to {url}, which is samerun itself; give the service's own URL")
    events = Events()
    try:
        for name in serving.forget_own_proxy(listener):
            events.say(f"warning: {name} points at this proxy, so it is ignored")
        if os.environ.get("SSL_CERT_FILE") and os.path.realpath(os.environ["SSL_CERT_FILE"]) == str(
            certificate.resolve()
        ):
            del os.environ["SSL_CERT_FILE"]  # no real service is signed by it
            events.say("warning: SSL_CERT_FILE is this proxy's own certificate, so it is ignored")
        store = store_at(settings.store)
        if isinstance(store, Folder):
            try:
                store.create()
            except StoreError as error:  # the traffic has to flow all the same
                events.error("store", str(error))
        keeper = Keeper(store, config, events, settings.labels, settings.spool, Bounds(settings.spool_size << 20))
        try:
            asyncio.run(_run(keeper, place, settings, listener, doors, certificate))
        finally:
            keeper.close(_STORING)
    finally:
        events.close()
    return 0
