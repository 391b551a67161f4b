"""An MCP client. It runs the scenario in its arguments, or else one for each line of JSON on its standard input."""

import asyncio
import json
import os
import sys

from mcp import Client, ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, Implementation


async def _count(client, upto):
    progress = []

    async def on_progress(done, total, message):
        progress.append(done)

    result = await client.call_tool("count", {"upto": upto}, progress_callback=on_progress)
    return [result.content[0].text, progress]


async def discover(url, upto):
    async with Client(url) as client:
        return [[tool.name for tool in (await client.list_tools()).tools], await _count(client, upto)]


async def session(url, upto, first_id=1, name="agent"):
    info = Implementation(name=name, version="1")
    async with streamable_http_client(url) as streams, ClientSession(*streams, client_info=info) as client:
        client._dispatcher._next_id = first_id - 1  # the SDK has no public way to count from elsewhere
        await client.initialize()
        return [[tool.name for tool in (await client.list_tools()).tools], await _count(client, upto)]


async def parallel(url, upto):
    async with Client(url, mode="legacy") as client:
        await client.list_tools()
        return await asyncio.gather(*[_count(client, number) for number in range(1, upto + 1)])


async def brief(url, upto):
    """Is done before its GET stream may have opened."""
    async with streamable_http_client(url) as streams, ClientSession(*streams) as client:
        return (await client.initialize()).server_info.name


async def two_sessions(url, upto):
    return await asyncio.gather(session(url, upto), session(url, upto + 1, name="other"))


async def listen(url, upto):
    heard = asyncio.Queue()

    async def consent(context, request):
        return ElicitResult(action="accept", content={"agreed": upto > 0})

    async with Client(url, mode="legacy", message_handler=heard.put, elicitation_callback=consent) as client:
        await client.list_tools()
        agreed = (await client.call_tool("confirm")).content[0].text
        assert heard.empty()
        await client.call_tool("announce")
        return [agreed, (await heard.get()).method]


def run(scenario, url, upto, **options):
    return asyncio.run(asyncio.wait_for(globals()[scenario](url, int(upto), **options), 30))


def _innermost(error):
    return _innermost(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


if sys.argv[1:]:
    print(json.dumps(run(*sys.argv[1:])))
else:
    for line in sys.stdin:
        order = json.loads(line)
        os.environ.update(order.pop("environment"))
        try:
            print(json.dumps({"result": run(**order)}), flush=True)
        except Exception as error:
            print(json.dumps({"error": repr(_innermost(error))}), flush=True)
