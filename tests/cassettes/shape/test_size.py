import json
import random
import uuid
from pydoc_data.topics import topics

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Cassette, Outcome, Request, Response, Run
from samerun_cassettes.shape import shaped

SENT = {
    "host": "provider.test",
    "accept": "application/json",
    "accept-encoding": "gzip, deflate",
    "connection": "keep-alive",
    "content-type": "application/json",
    "user-agent": "Anthropic/Python 1.0.0",
    "anthropic-version": "2023-06-01",
    "x-api-key": "fake-key-that-opens-nothing",
    **{f"x-stainless-{name}": name for name in ("lang", "os", "arch", "runtime", "async", "retry-count", "timeout")},
}


def six_steps():
    """Six model calls with the usual headers. Their text is Python's reference manual, and each repeats the history."""
    draw, words = random.Random(1), iter(" ".join(topics[name] for name in sorted(topics)).split())

    def prose(count):
        return " ".join(next(words) for _ in range(count))

    def token():
        return uuid.UUID(int=draw.getrandbits(128)).hex

    schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    tools = [{"name": name, "description": prose(25), "input_schema": schema} for name in ("search", "read", "decide")]
    system, messages, calls = prose(200), [{"role": "user", "content": prose(60)}], []
    for step in range(6):
        ask = {"model": "claude-sonnet-5", "max_tokens": 1024, "system": system, "tools": tools, "messages": messages}
        request = Request("POST", "https://provider.test/v1/messages", tuple(SENT.items()), json.dumps(ask).encode())
        use = {"type": "tool_use", "id": f"toolu_{token()}", "name": "search", "input": {"query": prose(8)}}
        turn = {"role": "assistant", "content": [{"type": "text", "text": prose(draw.randint(50, 90))}, use]}
        usage = {"input_tokens": len(request.body) // 4, "output_tokens": draw.randint(90, 200)}
        answer = {"id": f"msg_{token()}", "type": "message", **turn, "stop_reason": "tool_use", "usage": usage}
        headers = {"content-type": "application/json", "date": f"Fri, 05 Jun 2026 04:03:0{step} GMT"}
        headers |= {"request-id": f"req_{token()}", "cf-ray": token()[:20]}
        for limit in ("requests", "tokens", "input-tokens", "output-tokens"):
            headers[f"anthropic-ratelimit-{limit}-remaining"] = str(draw.randint(1000, 900_000))
            headers[f"anthropic-ratelimit-{limit}-reset"] = f"2026-06-05T04:03:{draw.randint(10, 59)}Z"
        response = Response(200, tuple(headers.items()), json.dumps(answer).encode(), "OK", round(draw.random(), 6))
        calls.append(Call(request, response, at=round(2 * step + draw.random(), 6), took=round(1 + draw.random(), 6)))
        hits = [{"id": token(), "score": draw.random(), "text": prose(draw.randint(30, 60))} for _ in range(3)]
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": json.dumps(hits)}
        messages = [*messages, turn, {"role": "user", "content": [result]}]
    return Cassette(Run(token(), "2026-06-05T04:03:00Z"), calls, Outcome(0, False))


def test_six_steps_of_real_text_are_at_most_4_kb_as_a_shape(tmp_path):
    run = six_steps()
    assert 46_000 < sum(len(call.request.body) + len(call.response.body) for call in run.calls) < 54_000
    files.write(tmp_path / "run.cassette", shaped(run, Config()), Config())
    assert (tmp_path / "run.cassette").stat().st_size <= 4000
