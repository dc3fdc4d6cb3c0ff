"""The service: builds agents and channels from a config, and owns their lifetimes."""
