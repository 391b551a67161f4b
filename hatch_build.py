"""Compiles the preloaded library as the package is built. With no compiler the package is built without it."""

import runpy
import sysconfig

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "samerun/agent/library"


class LibraryHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if runpy.run_path(f"{self.root}/proxy/{_FOLDER}/build.py")["build"]() and version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
            build_data["artifacts"].append(f"/proxy/{_FOLDER}/libsamerun.so")
