"""Python clients, each of which makes the same call many times. Prints the seconds of each call, by client, as JSON.

python -m benchmarks.programs.posting COUNT HTTPS_PORT WEBSOCKET_PORT GRPC_PORT CLIENT...

A client is a generator: it sets itself up, and yields a function from a question to the answer.
"""

import asyncio
import inspect
import json
import os
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

ANSWER = "an answer " * 100
QUESTION = "a question " * 90
_KEY = "benchmark-key-that-opens-nothing"


class _Ports(NamedTuple):
    https: int
    websocket: int
    grpc: int

    @property
    def url(self):
        return f"https://localhost:{self.https}"


def _messages(question):
    return [{"role": "user", "content": question}]


def _anthropic(to):
    import anthropic

    create = anthropic.Anthropic(base_url=to.url, api_key=_KEY).messages.create
    yield lambda question: create(model="m", max_tokens=9, messages=_messages(question)).content[0].text


def _openai(to):
    import openai

    create = openai.OpenAI(base_url=to.url, api_key=_KEY).chat.completions.create
    yield lambda question: create(model="m", messages=_messages(question)).choices[0].message.content


def _boto3(to):
    import boto3

    keys = {"aws_access_key_id": _KEY, "aws_secret_access_key": _KEY}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=to.url, **keys)
    yield lambda question: client.invoke_model(modelId="m", body=question)["body"].read().decode()


def _httpx(to, **options):
    import httpx

    with httpx.Client(**options) as client:
        yield lambda question: client.post(f"{to.url}/ask", content=question).text


def _requests(to):
    import requests

    with requests.Session() as session:
        yield lambda question: session.post(f"{to.url}/ask", data=question).text


def _urllib(to):
    import ssl
    import urllib.request

    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
    yield lambda question: opener.open(f"{to.url}/ask", question.encode()).read().decode()


def _urllib3(to):
    import urllib3

    yield lambda question: urllib3.request("POST", f"{to.url}/ask", body=question).data.decode()


def _http_client(to):
    import http.client

    def ask(question):
        connection.request("POST", "/ask", question)
        return connection.getresponse().read().decode()

    connection = http.client.HTTPSConnection("localhost", to.https)
    yield ask


def _websockets(to):
    from websockets.sync.client import connect

    def ask(question):
        connection.send(question)
        return connection.recv()

    with connect(f"wss://localhost:{to.websocket}") as connection:
        yield ask


def _grpcio(to):
    import grpc

    with grpc.secure_channel(f"localhost:{to.grpc}", grpc.ssl_channel_credentials()) as channel:
        yield channel.unary_unary("/a.Service/Ask", str.encode, bytes.decode)


def _langgraph(to):
    from langchain_anthropic import ChatAnthropic
    from langgraph.graph import START, MessagesState, StateGraph

    model, graph = ChatAnthropic(model="m", base_url=to.url, api_key=_KEY), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    agent = graph.add_edge(START, "model").compile()
    yield lambda question: agent.invoke({"messages": _messages(question)})["messages"][-1].text


async def _pydantic_ai(to):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def ask(question):
        return (await agent.run(question)).output

    async with Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=to.url, api_key=_KEY))) as agent:
        yield ask


async def _aiohttp(to, **options):
    import aiohttp

    async def ask(question):
        async with session.post(f"{to.url}/ask", data=question) as answer:
            return await answer.text()

    async with aiohttp.ClientSession(**options) as session:
        yield ask


async def _mcp(to):
    from mcp import Client

    async def ask(question):
        return (await client.call_tool("ask", {"question": question})).content[0].text

    async with Client(f"{to.url}/mcp", mode="legacy") as client:
        yield ask


_CLIENTS = {
    "anthropic": _anthropic,
    "openai": _openai,
    "boto3": _boto3,
    "httpx": _httpx,
    "httpx with HTTP/2": lambda to: _httpx(to, http2=True),
    "requests": _requests,
    "urllib": _urllib,
    "urllib3": _urllib3,
    "http.client": _http_client,
    "websockets": _websockets,
    "grpcio": _grpcio,
    "LangGraph": _langgraph,
    "pydantic-ai": _pydantic_ai,
    "aiohttp with trust_env": lambda to: _aiohttp(to, trust_env=True),
    "aiohttp": _aiohttp,
    "mcp": _mcp,
}


def _timed(name, count, times):
    """Yields each question, and is sent its answer."""
    for number in range(count):
        started = time.perf_counter()
        answer = yield f"{name} {number} {QUESTION}"
        times.append(time.perf_counter() - started)
        if answer.strip() != ANSWER.strip():
            sys.exit(f"{name} got a wrong answer: {answer[:500]}")
    yield None


async def _ask_async(client, questions):
    async with asynccontextmanager(lambda: client)() as ask:
        question = next(questions)
        while question:
            question = questions.send(await ask(question))


def _ask(client, questions):
    with contextmanager(lambda: client)() as ask:
        question = next(questions)
        while question:
            question = questions.send(ask(question))


def main(count, to, names):
    times = {name: [] for name in names}
    for name in names:
        client, questions = _CLIENTS[name](to), _timed(name, count, times[name])
        if inspect.isasyncgen(client):
            asyncio.run(_ask_async(client, questions))
        else:
            _ask(client, questions)
    print(json.dumps(times), flush=True)
    os._exit(0)  # unloading the SDKs takes a second


if __name__ == "__main__":
    main(int(sys.argv[1]), _Ports(*map(int, sys.argv[2:5])), sys.argv[5:])
