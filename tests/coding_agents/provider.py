"""A scripted model behind the APIs of Anthropic, OpenAI (server-sent events and WebSocket) and Google."""

import json
import secrets

from websockets.frames import Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

from tests.coding_agents.scenarios import Conversation

_CLAUDE_TOOLS = {
    "read": lambda path: ("Read", {"file_path": path}),
    "shell": lambda command: ("Bash", {"command": command}),
    "edit": lambda path, old, new: ("Edit", {"file_path": path, "old_string": old, "new_string": new}),
    "delegate": lambda prompt: ("Agent", {"description": prompt, "prompt": prompt, "subagent_type": "general-purpose"}),
}
_CODEX_TOOLS = {
    "read": lambda path: ("exec_command", {"cmd": f"cat {path}"}),
    "shell": lambda command: ("exec_command", {"cmd": command}),
    "edit": lambda path, old, new: (
        "exec_command",
        {"cmd": f"apply_patch <<'E'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nE"},
    ),
    "start": lambda command: ("exec_command", {"cmd": command, "yield_time_ms": 250}),
    "poll": lambda number: ("write_stdin", {"session_id": number, "chars": "", "yield_time_ms": 30000}),
}
_GEMINI_TOOLS = {
    "read": lambda path: ("read_file", {"file_path": path}),
    "shell": lambda command: ("run_shell_command", {"command": command}),
    "edit": lambda path, old, new: (
        "replace",
        {"file_path": path, "instruction": "Fix the sum", "old_string": old, "new_string": new},
    ),
}


def _id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _stream(handler, events):
    handler.start()
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        handler.piece(f"{name}data: {json.dumps(event)}\n\n".encode())
    handler.end()


class Provider:
    """Answers on `services` for any host. `turn` is a function of a Conversation."""

    def __init__(self, services, turn, gemini_models):
        self._turn = turn
        self._inputs = {}  # all that led to each response: on a WebSocket, Codex sends only what is new
        self.results = []  # the tool results of the latest request
        services.routes |= {"/v1/messages": self._anthropic, "/v1/responses": self._openai}
        services.routes |= {f"/v1beta/models/{model}:streamGenerateContent": self._google for model in gemini_models}

    def _next(self, said, results, tools):
        """The model's words, and its tool calls."""
        self.results = results
        turn = self._turn(Conversation(json.dumps(said), results))
        return (turn, []) if isinstance(turn, str) else ("", [tools[one.kind](*one.arguments) for one in turn])

    def _anthropic(self, handler):
        body = json.loads(handler.body)
        blocks = [block for one in body["messages"] if isinstance(one["content"], list) for block in one["content"]]
        results = [_text(block["content"]) for block in blocks if block["type"] == "tool_result"]
        words, calls = self._next(body["messages"], results, _CLAUDE_TOOLS) if body.get("tools") else ("Fine.", [])
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": body["model"], "content": []}
        events = [{"type": "message_start", "message": message | {"usage": usage}}]
        parts = [({"type": "text", "text": ""}, "text_delta", "text", words)] if words else []
        for name, arguments in calls:
            block = {"type": "tool_use", "id": _id("toolu"), "name": name, "input": {}}
            parts.append((block, "input_json_delta", "partial_json", json.dumps(arguments)))
        for index, (block, kind, field, text) in enumerate(parts):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            for half in _halves(text):
                events.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: half}})
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "tool_use" if calls else "end_turn"}
        _stream(handler, [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}])

    def _openai(self, handler):
        if handler.command == "POST":
            _stream(handler, self._response(json.loads(handler.body)))
            return
        handler.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade\r\n"
            b"sec-websocket-accept: %s\r\n\r\n" % accept_key(handler.headers["sec-websocket-key"]).encode()
        )
        handler.close_connection = True
        socket = ServerProtocol(state=State.OPEN, max_size=None)
        while socket.state is State.OPEN and (data := handler.rfile.read1(65536)):
            socket.receive_data(data)
            for frame in socket.events_received():
                for event in self._response(json.loads(frame.data)) if frame.opcode is Opcode.TEXT else ():
                    socket.send_text(json.dumps(event).encode())
            handler.wfile.write(b"".join(socket.data_to_send()))

    def _response(self, body):
        response = {"id": _id("resp")}
        said = self._inputs[response["id"]] = self._inputs.get(body.get("previous_response_id"), []) + body["input"]
        results = [_text(item["output"]) for item in said if item.get("type") == "function_call_output"]
        words, calls = self._next(said, results, _CODEX_TOOLS) if body.get("generate", True) else ("", [])
        content = [{"type": "output_text", "text": words}]
        items = [{"type": "message", "id": _id("msg"), "role": "assistant", "content": content}] if words else []
        for name, arguments in calls:
            ids = {"id": _id("fc"), "call_id": _id("call")}
            items.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return [
            {"type": "response.created", "response": response},
            *[{"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)],
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]

    def _google(self, handler):
        said = json.loads(handler.body)["contents"]
        answers = [part["functionResponse"] for one in said for part in one["parts"] if "functionResponse" in part]
        words, calls = self._next(said, [json.dumps(answer["response"]) for answer in answers], _GEMINI_TOOLS)
        parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls] or [{"text": words}]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        _stream(handler, [{"candidates": [candidate], "usageMetadata": usage}])
