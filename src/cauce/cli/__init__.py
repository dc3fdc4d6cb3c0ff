"""The `cauce` command: its options in `commands.py`, and a file or a folder for each command."""
