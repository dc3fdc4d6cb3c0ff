"""`cauce init`: it writes a new config, or adds an agent to one that exists."""
