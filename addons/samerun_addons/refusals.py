"""The 599: one answer that every provider SDK shows in its exception, and that none of them retries."""

from samerun_addons.exchange import Exchange, reply
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.protocols import grpc, mcp
from samerun_cassettes.syntax import jsontext


def refuse(exchange: Exchange, kind: str, reason: str, message: str, **more: object) -> None:
    headers = (("x-should-retry", "false"), ("x-amzn-errortype", kind))
    if exchange.request.protocol == "grpc":
        status = grpc.status(grpc.FAILED_PRECONDITION, message)
        if exchange.answered:
            exchange.finish(status)
        else:
            reply(exchange, 599, reason, b"", (grpc.CONTENT_TYPE, *headers, *status))
        return
    if exchange.answered:
        exchange.drop(message)
        return
    error = {"type": kind, "message": message, "code": 599, "status": kind.upper()}
    more |= mcp.error_fields(exchange.request)
    body = jsontext.dump({"type": "error", "message": message, "error": error, **more})
    reply(exchange, 599, reason, body, (("content-type", "application/json"), *headers))


def diverged(exchange: Exchange, divergence: Divergence) -> None:
    refuse(exchange, "replay_divergence", divergence.headline, divergence.message, divergence=divergence.brief())


def describe(error: Exception) -> str:
    """Names a fault by its kind and place. Its own message could quote traffic, so only samerun's are shown."""
    if isinstance(error, SamerunError):
        return str(error)
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f" at {trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}" if trace else ""
    return f"internal error: {type(error).__name__}{place}"


def fault(exchange: Exchange, error: Exception) -> None:
    refuse(exchange, "samerun_error", "samerun failed", f"samerun failed: {describe(error)}")
