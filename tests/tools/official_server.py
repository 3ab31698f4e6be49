"""A server written with the official package: `official_server.py [SOCKET OPTIONS]`."""

import collections
import json
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("sums", log_level="WARNING")
totals: collections.Counter[str | None] = collections.Counter()


@server.tool()
async def add(number: int, context: Context) -> int:
    """Adds a number to the total, and returns that."""
    if number < 0:
        raise ToolError("the number must not be negative")
    await context.report_progress(1, 2)
    session = (context.headers or {}).get("mcp-session-id")
    totals[session] += number
    return totals[session]


if __name__ == "__main__":
    if sys.argv[1:]:
        app = server.streamable_http_app(**json.loads(sys.argv[2]))
        listener = socket.socket(fileno=int(sys.argv[1]))
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
    else:
        server.run()
