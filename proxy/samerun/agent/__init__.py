"""Starting the agent: its command, its environment, its seal and its signals."""
