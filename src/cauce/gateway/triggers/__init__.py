"""What starts a turn, or posts a line, when no person has written."""
