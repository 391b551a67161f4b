"""Real servers and a real proxy for tests, all on loopback."""
