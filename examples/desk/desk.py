"""A shop's support desk. It tracks parcels and refunds orders: uvicorn desk:app

POST /chat takes one turn of a conversation, and streams the answer as server-sent events.
"""

import asyncio
import json
import logging
import operator
import os
import sys
import time
import uuid
from contextlib import asynccontextmanager
from datetime import date
from pathlib import Path
from typing import Annotated, TypedDict

import aiohttp
import httpx
from anthropic import AsyncAnthropic
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.config import get_stream_writer
from langgraph.graph import END, START, StateGraph
from mcp import Client, StdioServerParameters
from pydantic import BaseModel

log = logging.getLogger("desk")

POLICY = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("policy_server.py"))])

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [
    {"name": "open_case", "description": "Open a case for this conversation.", "input_schema": {"type": "object"}},
    {"name": "track_parcel", "description": "Find where an order's parcel is.", "input_schema": ORDER},
    {"name": "refund_order", "description": "Refund an order in full.", "input_schema": ORDER},
    {"name": "verify_buyer", "description": "Check the identity of an order's buyer.", "input_schema": ORDER},
]


class Backend:
    """The shop's own services, which all take one OAuth token."""

    def __init__(self, client):
        self._client = client
        self._lock = asyncio.Lock()
        self._token, self._expires = None, 0.0

    async def _bearer(self):
        async with self._lock:
            if time.monotonic() >= self._expires:
                login = ("desk", os.environ["DESK_CLIENT_SECRET"])
                form = {"grant_type": "client_credentials", "scope": "orders payments identity"}
                answer = await self._client.post("https://auth.test/oauth/token", data=form, auth=login)
                grant = answer.raise_for_status().json()
                self._token, self._expires = grant["access_token"], time.monotonic() + grant["expires_in"] - 60
            return f"Bearer {self._token}"

    async def call(self, method, url, body=None, headers=None):
        headers = {"authorization": await self._bearer(), **(headers or {})}
        answer = await self._client.request(method, url, json=body, headers=headers)
        return answer.raise_for_status().json()


class Conversation(TypedDict):
    messages: Annotated[list, operator.add]
    country: str


class Agent:
    """A model and its tools. A tool's result with `reply` is said to the customer as it is, and ends the turn."""

    def __init__(self, settings, backend, provider, carrier, policy):
        self._settings, self._backend, self._provider = settings, backend, provider
        self._carrier, self._policy = carrier, policy

    def graph(self, checkpointer):
        graph = StateGraph(Conversation)
        graph.add_node("think", self.think)
        graph.add_node("act", self.act)
        graph.add_edge(START, "think")
        graph.add_conditional_edges("think", lambda state: "act" if tool_calls(state) else END)
        graph.add_conditional_edges("act", lambda state: "think" if state["messages"][-1]["role"] == "user" else END)
        return graph.compile(checkpointer=checkpointer)

    async def think(self, state):
        say = get_stream_writer()
        async with self._provider.messages.stream(
            model=self._settings["model"],
            max_tokens=1024,
            system=f"{self._settings['prompt']} Today is {date.today()}. The order goes to {state['country']}.",
            tools=TOOLS,
            messages=state["messages"],
        ) as stream:
            async for text in stream.text_stream:
                say(text)
            message = await stream.get_final_message()
        content = [block.model_dump(include={"type", "text", "id", "name", "input"}) for block in message.content]
        return {"messages": [{"role": "assistant", "content": content}]}

    async def act(self, state):
        tools = {
            tool.__name__: tool for tool in (self.open_case, self.track_parcel, self.refund_order, self.verify_buyer)
        }
        results, replies = [], []
        for call in tool_calls(state):
            result = await tools[call["name"]](**call["input"])
            results.append({"type": "tool_result", "tool_use_id": call["id"], "content": json.dumps(result)})
            if "reply" in result:
                replies.append(result["reply"])
        messages = [{"role": "user", "content": results}]
        if replies:
            get_stream_writer()(" ".join(replies))
            messages.append({"role": "assistant", "content": " ".join(replies)})
        return {"messages": messages}

    async def open_case(self):
        return await self._backend.call("POST", "https://orders.test/cases", {"queue": self._settings["queue"]})

    async def track_parcel(self, order):
        async with self._carrier.get(f"https://carrier.test/parcels/{order}") as answer:
            parcel = await answer.json()
        return {"order": order, "carrier": parcel["carrier"], "days": parcel["estimate"]["days"]}

    async def refund_order(self, order):
        once = {"idempotency-key": str(uuid.uuid4())}
        approval = await self._policy.call_tool("approve_refund", {"order": order})
        bought = await self._backend.call("GET", f"https://orders.test/orders/{order}")
        asked = {"order": order, "amount": bought["total"], "approval": approval.content[0].text}
        refund = await self._backend.call("POST", "https://payments.test/refunds", asked, once)
        # What is said about money is fixed text, and not the model's.
        return {"reply": f"We have refunded {refund['amount'] / 100:.2f} EUR. Your reference is {refund['id']}."}

    async def verify_buyer(self, order):
        check = await self._backend.call("POST", "https://identity.test/checks", {"order": order})
        return {"verified": check["verified"]}


def tool_calls(state):
    return [block for block in state["messages"][-1]["content"] if block["type"] == "tool_use"]


@asynccontextmanager
async def conversations():
    if url := os.environ.get("DATABASE_URL"):
        async with AsyncPostgresSaver.from_conn_string(url) as saver:
            await saver.setup()
            yield saver
    else:
        yield InMemorySaver()


@asynccontextmanager
async def lifespan(app):
    async with (
        httpx.AsyncClient(timeout=60) as client,
        AsyncAnthropic() as provider,
        aiohttp.ClientSession(raise_for_status=True) as carrier,
        Client(POLICY) as policy,
        conversations() as saver,
    ):
        settings = (await client.get("https://config.test/v1/desk")).raise_for_status().json()
        app.state.backend = Backend(client)
        app.state.graph = Agent(settings, app.state.backend, provider, carrier, policy).graph(saver)
        yield


app = FastAPI(lifespan=lifespan)


class Turn(BaseModel):
    session_id: str
    order_id: str
    message: str


def event(name, **data):
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


@app.post("/chat")
async def chat(turn: Turn, request: Request):
    order = await request.app.state.backend.call("GET", f"https://orders.test/orders/{turn.order_id}")
    question = {"role": "user", "content": f"Order {turn.order_id}: {turn.message}"}
    update = {"messages": [question], "country": order["address"]["country"]}

    async def events():
        thread = {"configurable": {"thread_id": turn.session_id}}
        try:
            async for text in request.app.state.graph.astream(update, thread, stream_mode="custom"):
                yield event("text", text=text)
        except Exception:
            log.exception("the turn failed")
            yield event("error", message="Something went wrong. Please try again.")
        else:
            yield event("done")

    return StreamingResponse(events(), media_type="text/event-stream")
