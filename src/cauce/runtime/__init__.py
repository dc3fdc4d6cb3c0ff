"""From an incoming message to a delivered answer. Names no provider and no platform."""
