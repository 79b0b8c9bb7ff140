"""The user's own Python hooks and MCP servers."""
