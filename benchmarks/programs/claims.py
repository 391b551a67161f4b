"""The example agent under a peer: `python -m benchmarks.programs.claims CLAIM [--timed]`.

With --timed it also prints the CPU time of importing the SDK, and skips the interpreter's shutdown, which unloads it.
"""

import json
import os
import sys
import time

started = time.process_time()
import httpx2  # noqa: E402

from benchmarks.programs import inside  # noqa: E402
from examples.claims import agent  # noqa: E402
from examples.claims.standins import routes  # noqa: E402

importing = time.process_time() - started

with inside.peer(httpx2, routes.answer):
    code = agent.main(sys.argv[1:2])
if "--timed" in sys.argv:
    print(json.dumps({"importing": importing}), flush=True)
    os._exit(code)
sys.exit(code)
