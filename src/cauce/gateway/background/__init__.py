"""Background tasks as a room sees them: the turns that they begin, and what it is told."""
