"""`python -m cauce`."""

from cauce.cli.main import main

main()
