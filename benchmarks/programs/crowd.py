"""Makes COUNT calls at once, and lists their results in a last call as they came: crowd URL COUNT

It speaks plain HTTP on bare sockets, so that it is never the slowest party. Each answer says when the service sent it.
"""

import asyncio
import json
import os
import sys
import time
from urllib.parse import urlsplit


async def call(url, body=""):
    """The answer's body, how long the call took, and when it ended."""
    began, peer = time.monotonic(), urlsplit(os.environ.get("HTTPS_PROXY", url))
    reader, writer = await asyncio.open_connection(peer.hostname, peer.port)
    head = f"POST {url} HTTP/1.1\r\nhost: {urlsplit(url).netloc}\r\ncontent-length: {len(body)}\r\n\r\n"
    writer.write((head + body).encode())
    answer = await reader.readuntil(b"\r\n\r\n")
    if not answer.startswith(b"HTTP/1.1 200"):
        raise SystemExit(answer.decode())
    data = await reader.readuntil(b"}")
    writer.close()
    return json.loads(data), time.monotonic() - began, time.monotonic()


async def main(url, count):
    results = [await done for done in asyncio.as_completed([call(f"{url}/tool/{n}") for n in range(count)])]
    await call(f"{url}/prompt", json.dumps([answer["result"] for answer, _, _ in results]))
    slowest = max(took for _, took, _ in results)
    print(json.dumps({"slowest": slowest, "latest": max(ended - answer["sent"] for answer, _, ended in results)}))


if __name__ == "__main__":
    url = sys.argv[1]
    asyncio.run(call(f"{url}/ready"))  # `record` starts the agent before its proxy has loaded
    asyncio.run(main(url, int(sys.argv[2])))
