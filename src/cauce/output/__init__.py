"""What may be shown, and in what pieces. Does no I/O and reads no clock."""
