"""Checks our VS Code extension in a real code-server."""
