"""Agents that speak version 1 of the Agent Client Protocol, such as Gemini CLI and OpenCode."""
