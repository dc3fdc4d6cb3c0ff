"""A file per command. The only place where the parts are wired together."""
