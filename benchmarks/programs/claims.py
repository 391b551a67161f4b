"""The example agent under a peer: `python -m benchmarks.programs.claims CLAIM [--timed]`.

With --timed it also prints its times, and skips the interpreter's shutdown, which unloads the SDK.
"""

import json
import os
import sys
import time

began, started = time.perf_counter(), time.process_time()
import httpx2  # noqa: E402

from benchmarks.programs import inside  # noqa: E402
from examples.claims import agent  # noqa: E402
from examples.claims.standins import routes  # noqa: E402

imported, importing = time.perf_counter(), time.process_time() - started

with inside.peer(httpx2, routes.answer):
    code = agent.main(sys.argv[1:2])
if "--timed" in sys.argv:
    times = {"importing": importing, "began": began, "imported": imported, "ended": time.perf_counter()}
    print(json.dumps(times), flush=True)
    os._exit(code)
sys.exit(code)
