"""The config file: its schema, and reading it with errors that give file and line."""
