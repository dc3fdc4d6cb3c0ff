"""The way in: from a channel's message to a turn. Names no provider and no platform."""
