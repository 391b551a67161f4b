"""The official Anthropic and OpenAI SDKs, through one round of tool use."""

import asyncio
import json
import time

import anthropic
import openai
import pytest

from tests.harness.commands import python

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


class Anthropic:
    sdk, path, clients = anthropic, "/v1/messages", (anthropic.Anthropic, anthropic.AsyncAnthropic)
    base_url = "https://model.test"

    def ask(self, client, messages, stream):
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        send = client.messages.stream if stream else client.messages.create
        return send(model="m", max_tokens=99, messages=messages, tools=tools)

    def whole(self, stream):
        return stream.get_final_message()

    def after_tool(self, answer):
        (use,) = answer.content
        result = {"type": "tool_result", "tool_use_id": use.id, "content": f"sleet in {use.input['city']}"}
        return [{"role": "assistant", "content": answer.content}, {"role": "user", "content": [result]}]

    def text(self, answer):
        return answer.content[0].text


class OpenAI:
    sdk, path, clients = openai, "/v1/chat/completions", (openai.OpenAI, openai.AsyncOpenAI)
    base_url = "https://model.test/v1"

    def ask(self, client, messages, stream):
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}]
        send = client.chat.completions.stream if stream else client.chat.completions.create
        return send(model="m", messages=messages, tools=tools)

    def whole(self, stream):
        return stream.get_final_completion()

    def after_tool(self, answer):
        message = answer.choices[0].message
        (call,) = message.tool_calls
        city = json.loads(call.function.arguments)["city"]
        return [message, {"role": "tool", "tool_call_id": call.id, "content": f"sleet in {city}"}]

    def text(self, answer):
        return answer.choices[0].message.content


@pytest.fixture(params=[Anthropic, OpenAI])
def provider(request, model):
    return request.param()


def run(provider, question="Weather?", stream=False, key="fake-key-of-the-recording"):
    def turn(messages):
        if not stream:
            return provider.ask(client, messages, stream)
        with provider.ask(client, messages, stream) as events:
            return provider.whole(events)

    with provider.clients[0](api_key=key, base_url=provider.base_url) as client:
        messages = [{"role": "user", "content": question}]
        return provider.text(turn(messages + provider.after_tool(turn(messages))))


def run_async(provider, question="Weather?", stream=False, key="fake-key-of-the-recording"):
    async def turn(client, messages):
        if not stream:
            return await provider.ask(client, messages, stream)
        async with provider.ask(client, messages, stream) as events:
            return await provider.whole(events)

    async def main():
        async with provider.clients[1](api_key=key, base_url=provider.base_url) as client:
            messages = [{"role": "user", "content": question}]
            return provider.text(await turn(client, messages + provider.after_tool(await turn(client, messages))))

    return asyncio.run(main())


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("agent", [run, run_async])
def test_tool_use_replays_with_another_key_and_a_miss_is_explained_after_one_request(
    provider, replayed, diverged, agent, stream
):
    keys = iter(["fake-key-of-the-recording", "other"])
    assert replayed(lambda: agent(provider, stream=stream, key=next(keys))) == "It is sleet in Tromsø"
    divergence, error = diverged(lambda: agent(provider, "Snow?", stream), provider.sdk.APIStatusError)
    assert (divergence.kind, divergence.cause, error.status_code) == ("changed", "prompt", 599)
    assert "Replay diverged at step 1 (model.test #1): $.messages[0].content" in str(error)
    assert error.request.headers["x-stainless-retry-count"] == "0"


def test_a_recorded_retry_after_is_not_sat_out(provider, model, replayed, monkeypatch):
    answer = model.routes[provider.path]

    def limited(handler):
        model.routes[provider.path] = answer
        handler.reply({"error": {"message": "slow down"}}, 429, [("retry-after", "20")])

    model.routes[provider.path] = limited
    sleeps = []
    monkeypatch.setattr(time, "sleep", sleeps.append)
    assert replayed(lambda: run(provider)) == "It is sleet in Tromsø"
    assert sleeps == [20, 0.001]


AGENT = """
import openai, sys
client = openai.OpenAI(api_key="fake", base_url="https://model.test/v1")
messages = [{"role": "tool", "content": sys.argv[1]}]
for chunk in client.chat.completions.create(model="m", stream=True, messages=messages):
    print(chunk.choices[0].delta.content)
"""


def test_a_stream_replays_under_the_command(model, by_command):
    output, miss = by_command(python(AGENT, "sleet"), "snow", "$.messages[0].content")
    assert output.splitlines() == ["It is ", "sleet", "None"]
    assert "openai.InternalServerError" in miss.stderr


def test_a_retry_after_too_long_for_the_sdk_is_not_retried_in_the_replay_either(services, replayed):
    limited = ({"error": {"message": "tomorrow"}}, 429, [("retry-after", "3600")])
    services.routes["/v1/models"] = lambda handler: handler.reply(*limited)

    def agent():
        with openai.OpenAI(api_key="fake", base_url="https://model.test/v1") as client:
            with pytest.raises(openai.RateLimitError) as raised:
                client.models.list()
            return raised.value.request.headers["x-stainless-retry-count"]

    assert replayed(agent) == str(len(services.seen) - 1)
