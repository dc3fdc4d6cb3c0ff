"""An agent on this machine, and the sessions that run its turns."""
