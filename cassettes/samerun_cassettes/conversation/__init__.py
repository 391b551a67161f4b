"""Model calls read as a conversation, whatever the provider. Nothing here raises on an odd body."""

from samerun_cassettes.conversation.answers import Answer, ToolCall, answer_of

__all__ = ["Answer", "ToolCall", "answer_of"]
