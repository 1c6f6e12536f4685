"""%squilla serve: lets an outside agent use this kernel, through `squilla mcp`."""
