"""The agent loop and all that it needs, in plain asyncio."""
