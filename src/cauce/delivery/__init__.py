"""The way out: from a turn's events to the messages in a room."""
