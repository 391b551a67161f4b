"""Commands, and the running and sealing of an agent. Nothing here is a public import."""
