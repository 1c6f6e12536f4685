"""`squilla mcp`: the MCP server that a terminal agent starts, to use a notebook that runs "%squilla serve"."""
