"""A Slack bot on LangGraph. The graph has no checkpointer: each turn starts from the thread."""

from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import convert_to_openai_messages
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from slack_bolt import App, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend


@tool
def current_time() -> str:
    """Tells the date and time in UTC."""
    return datetime.now(UTC).isoformat()


model = ChatOpenAI(model="gpt-5.5").bind_tools([current_time])
graph = (
    StateGraph(MessagesState)
    .add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    .add_node("tools", ToolNode([current_time]))
    .add_edge(START, "model")
    .add_conditional_edges("model", tools_condition)
    .add_edge("tools", "model")
    .compile()
)
tm = Threadmend()


def on_message(event: dict[str, Any], say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, format="openai", lead_in=20) as turn:
        if turn.skip:
            return
        messages = graph.invoke({"messages": turn.conversation})["messages"]
        *steps, answer = messages[len(turn.conversation) :]
        turn.add(*convert_to_openai_messages(steps))
        turn.posted(say(answer.text, **turn.where), answer.text)


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
