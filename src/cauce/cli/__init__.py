"""The `cauce` command: its options in `main.py`, and a file or a folder for each command."""
