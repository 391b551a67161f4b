"""direct_agent.py CLIENT BODY URL...: posts with a client as it comes, which reads no proxy variable."""

import sys
from urllib.parse import urlsplit


def with_http_client(url, body):
    import http.client

    parts = urlsplit(url)
    client = (http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection)(parts.netloc)
    client.request("POST", parts.path, body)
    return client.getresponse().read().decode()


def with_urllib3(url, body):
    import urllib3

    return urllib3.request("POST", url, body=body).data.decode()


def with_aiohttp(url, body):
    import asyncio

    import aiohttp

    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, data=body) as answer:
            return await answer.text()

    return asyncio.run(post())


def with_aiodns(url, body):
    import aiohttp

    assert aiohttp.DefaultResolver is aiohttp.AsyncResolver
    return with_aiohttp(url, body)


client, body, *urls = sys.argv[1:]
for url in urls:
    print(globals()[f"with_{client}"](url, body))
