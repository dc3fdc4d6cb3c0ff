"""Claude Code, driven through its command line."""
