"""The embedded model: mistralrs, in a child process."""
