"""The way of a call that is recorded: forwarded, watched, and ended in its turn."""
