"""Starting, keeping and ending the programs that cauce runs."""
