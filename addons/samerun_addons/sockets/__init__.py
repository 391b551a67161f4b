"""TCP as a proxy needs it, with no HTTP and no mitmproxy. The engine and the relays share it."""
