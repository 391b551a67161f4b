"""Says in a few words how a call failed, in whichever way its protocol has. Empty is a call that did not."""

from samerun_cassettes.conversation import spelling
from samerun_cassettes.model import Call, header
from samerun_cassettes.protocols import mcp, stdio

_CLEAN_CLOSES = (b"", b"1000", b"1001", b"1005")


def _of_command(call: Call) -> str:
    was_stopped = any(event.get("awaits") == "signal" for event in stdio.events_of(call))
    return spelling.status(call) if stdio.exit_code(call) and not was_stopped else ""


def _of_websocket(call: Call) -> str:
    codes = [message.data.partition(b" ")[0] for message in call.messages if message.kind == "close"]
    return next((f"closed with {code[:8].decode(errors='replace')}" for code in codes if code not in _CLEAN_CLOSES), "")


def failure_of(call: Call) -> str:
    """An agent may leave a stream when it likes. To leave any other answer, or to get none, is to give up on it."""
    if call.response is None and call.end == "open":
        return "" if mcp.is_listening(call.request) else "no answer"
    if call.failed or call.response is None:
        return spelling.status(call)
    if call.protocol == "command":
        return _of_command(call)
    if call.protocol == "websocket":
        return _of_websocket(call)
    if call.protocol == "grpc":
        code = header(call.response.headers + call.response.trailers, "grpc-status")
        return "" if code in ("", "0") else f"gRPC status {code[:8]}"
    is_stream = "stream" in header(call.response.headers, "content-type")
    return spelling.status(call) if call.end == "open" and not is_stream else ""
