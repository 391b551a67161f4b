"""Compiles the preloaded library as the package is built. With no compiler the package is built without it."""

import runpy
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_LIBRARY = "samerun/agent/library/libsamerun.so"


class LibraryHook(BuildHookInterface):
    def initialize(self, version, build_data):
        """A wheel's library is compiled apart, so that the one in the checkout is neither shipped nor touched."""
        self._scratch = tempfile.TemporaryDirectory()
        in_checkout = Path(self.root, "proxy", _LIBRARY)
        target = in_checkout if version == "editable" else Path(self._scratch.name, in_checkout.name)
        build = runpy.run_path(str(in_checkout.with_name("build.py")))["build"]
        if build(target) and version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
            build_data["force_include"][str(target)] = _LIBRARY

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
