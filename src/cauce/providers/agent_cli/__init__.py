"""What the agent CLIs share: their processes, the proxy to their API, and cauce's tools."""
