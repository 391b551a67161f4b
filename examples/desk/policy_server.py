"""The shop's refund policy, as an MCP server on standard input and output."""

import secrets

from mcp.server.mcpserver import MCPServer

server = MCPServer("policy", log_level="ERROR")


@server.tool()
def approve_refund(order: str) -> str:
    """Approve a refund in full, and give the number of the approval."""
    return f"APPROVAL-{order}-{secrets.token_hex(4)}"


server.run()
