"""Record and replay as addons of a stock mitmdump, which brings its own certificates. docs/architecture.md has how."""

import logging
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from mitmproxy import ctx, exceptions
from mitmproxy.proxy import layer, mode_specs

from samerun_addons.engine.connect import ConnectLayer
from samerun_addons.engine.hooks import Hooks
from samerun_addons.engine.http import Setup
from samerun_addons.engine.mirror import Mirrored
from samerun_addons.recording.recorder import Recorder
from samerun_addons.replaying.replayer import Replay
from samerun_addons.upstream import Upstream
from samerun_cassettes import config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Outcome
from samerun_cassettes.recording import Recording, new_run
from samerun_cassettes.store import sources

_log = logging.getLogger(__name__)


class Samerun(Hooks):
    """Until it is set up it has no `setup`, so its guard refuses every connection."""

    def __init__(self) -> None:
        self._recording: Recording | None = None

    def load(self, loader: Any) -> None:
        loader.add_option("samerun_record", str, "", "Record to this cassette.")
        loader.add_option("samerun_replay", str, "", "Replay this cassette.")
        loader.add_option("samerun_config", str, "", "The configuration, if it is not ./samerun.yaml.")

    def running(self) -> None:
        try:
            self._start()
        except (SamerunError, exceptions.OptionsError) as error:
            _log.error("samerun: %s", error)
            sys.exit(SamerunError.exit_code)

    def _start(self) -> None:
        options = ctx.options
        if bool(options.samerun_record) == bool(options.samerun_replay):
            raise SamerunError("give one of --set samerun_record=FILE and --set samerun_replay=FILE")
        # The other modes have ways out, such as DNS, that no hook guards.
        if not all(isinstance(mode_specs.ProxyMode.parse(mode), mode_specs.RegularMode) for mode in options.mode):
            raise SamerunError("only mitmproxy's regular mode is supported")
        options.update(connection_strategy="lazy", rawtcp=False)  # type: ignore[no-untyped-call]
        settings = config.load(Path(options.samerun_config) if options.samerun_config else None)
        if options.samerun_replay:
            identity = os.environ.get("SAMERUN_IDENTITY")
            cassette = sources.read(options.samerun_replay, settings, Path(identity) if identity else None)
            self.setup = Setup(Replay(cassette, settings, on_divergence=lambda found: _log.warning(found.message)))
        else:
            self._recording = Recording(Path(options.samerun_record), new_run({}), settings)
            self.setup = Setup(Recorder(self._recording, settings), Upstream())

    def next_layer(self, data: layer.NextLayer) -> None:
        if hasattr(self, "setup"):
            data.layer = ConnectLayer(data.context, replace(self.setup, addon=Mirrored(self.setup.addon)))

    def done(self) -> None:
        if self._recording and isinstance(self.setup.addon, Recorder):
            self.setup.addon.stop()
            try:
                self._recording.finish(Outcome())
            except SamerunError as error:
                _log.error("samerun: %s", error)
