"""The terminal as a channel: live on a screen, line by line through pipes."""
