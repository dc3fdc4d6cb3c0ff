"""The ruling on a call, from the tool rules and from what is on the disk."""
