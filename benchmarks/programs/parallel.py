"""An agent whose calls are all open at once. It prints how many failed, and the memory of `record`, as JSON.

python -m benchmarks.programs.parallel COUNT PORT    # of the origin in crowd.py
"""

import asyncio
import json
import os
import sys
from urllib.parse import urlsplit

from benchmarks.crowd import Client
from benchmarks.proxies import high_water

_PATIENCE = 60  # seconds


async def main(count, port):
    client = Client(port, os.environ["SSL_CERT_FILE"], urlsplit(os.environ["HTTPS_PROXY"]).port)
    calls = [asyncio.wait_for(client.get(f"/together/{count}"), _PATIENCE) for _ in range(count)]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    failed = sum(isinstance(outcome, Exception) for outcome in outcomes)
    print(json.dumps({"failed": failed, "memory": high_water(os.getppid()) - high_water(os.getpid())}), flush=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
