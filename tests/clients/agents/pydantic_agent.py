"""A pydantic-ai agent with one tool, which is on the network too."""

import sys

import httpx
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url="https://model.test/v1", api_key="fake")))


@agent.tool_plain
def weather(city: str) -> str:
    return httpx.get("https://tool.test/weather", params={"city": city}).text


print(agent.run_sync(sys.argv[1]).output)
