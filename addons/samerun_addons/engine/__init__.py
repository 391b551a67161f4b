"""All of samerun's use of mitmproxy, whose layers are not a stable API. The tests run it on versions 11 and 12.

A connection passes through `connect` (CONNECT, TLS), then `http` (HTTP/1 or HTTP/2), and each request on it becomes a
`stream`, which is the `Exchange` that an addon sees. `server` embeds that stack, and `stock` loads it into mitmdump,
where `mirror` shows the flows to other addons. Whatever changes mitmproxy itself is in `patches`.
"""
