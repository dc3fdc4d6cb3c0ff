"""A chat page, served by cauce itself, as a channel."""
