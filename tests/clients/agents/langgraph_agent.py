"""A LangGraph agent with one tool, which is on the network too. It streams its model's answers."""

import sys

import httpx
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return httpx.get("https://tool.test/weather", params={"city": city}).text


model = ChatAnthropic(model="m", base_url="https://model.test", api_key="fake", streaming=True).bind_tools([weather])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([weather]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
print(graph.compile().invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].text)
