"""The addons that record and replay, and the engine that ties them to mitmproxy."""
