"""Usage: trusting|default URL BODY"""

import asyncio
import sys

import aiohttp


async def main(mode, url, body):
    async with aiohttp.ClientSession(trust_env=mode == "trusting") as session, session.post(url, data=body) as answer:
        print(await answer.text())


asyncio.run(main(*sys.argv[1:]))
