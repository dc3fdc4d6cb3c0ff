"""Messages, events, errors and protocols. Imports nothing of the project; does no I/O."""
