"""The tools that cauce runs: built in, from Python functions, and from MCP servers."""
