"""A real MCP server on the listening socket whose descriptor it is given: /mcp streams its answers, /json does not."""

import socket
import sys
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from starlette.applications import Starlette


class Consent(BaseModel):
    agreed: bool


async def count(upto: int, context: Context) -> str:
    for done in range(1, upto + 1):
        await context.report_progress(done, upto)
    return f"counted to {upto}"


async def announce(context: Context) -> str:
    await context.session.send_tool_list_changed()  # belongs to no request, so it goes out on the GET stream
    return "announced"


async def confirm(context: Context) -> str:
    answer = await context.elicit("Pay?", Consent)
    return f"agreed: {answer.data.agreed}"


def application(path, **options):
    server = MCPServer("tools", log_level="ERROR")
    for tool in (count, announce, confirm):
        server.add_tool(tool)
    return server.streamable_http_app(streamable_http_path=path, **options)


streamed, whole = application("/mcp"), application("/json", json_response=True)


@asynccontextmanager
async def lifespan(_):
    async with streamed.router.lifespan_context(streamed), whole.router.lifespan_context(whole):
        yield


both = Starlette(routes=[*streamed.routes, *whole.routes], lifespan=lifespan)
uvicorn.Server(uvicorn.Config(both, log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
