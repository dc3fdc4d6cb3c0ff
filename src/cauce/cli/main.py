"""Where the `cauce` command begins, and how its errors are printed. `commands.py` has the rest."""

import logging
import sys
from pathlib import Path

from cauce.cli.startup import start_service
from cauce.cli.streams import closed_pipes_end_quietly
from cauce.core.errors import CauceError, ConfigError


def main() -> None:
    logging.basicConfig(format="cauce: %(message)s")
    with closed_pipes_end_quietly():
        try:
            _run(sys.argv[1:])
        except CauceError as error:
            from cauce.cli.logs import masked_error

            print(f"cauce: {masked_error(error)}", file=sys.stderr)
            sys.exit(2 if isinstance(error, ConfigError) else 1)


def _run(arguments: list[str]) -> None:
    """A plain `serve` goes without typer, which would load pydantic for as long as it runs."""
    match arguments:
        case ["serve"]:
            start_service(None)
        case ["serve", "--config" | "-c", path]:
            start_service(Path(path))
        case _:
            from cauce.cli.commands import app

            app(prog_name="cauce")
