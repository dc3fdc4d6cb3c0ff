"""What `cauce init` is told by flags, and how it asks for the rest."""

import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from getpass import getpass

from cauce.cli.models import is_set
from cauce.core.errors import CauceError, ConfigError


@dataclass
class Answers:
    """What the flags of `cauce init` have answered. The rest is asked for."""

    model: str | None = None
    channel: str | None = None
    working_dir: str | None = None
    owner: str | None = None
    homeserver: str | None = None
    user_id: str | None = None
    api_url: str | None = None
    check: str | None = None
    add: bool | None = None

    @property
    def describe_a_channel(self) -> bool:
        return any([self.channel, self.owner, self.homeserver, self.user_id, self.api_url])


def ask(question: str, flag: str, default: str = "") -> str:
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while sys.stdin.isatty():
        if answer := typed(input, prompt) or default:
            return answer
    if not default:
        raise ConfigError(f"there is no terminal to ask at. Pass {flag}.")
    return default


def confirm(question: str) -> bool:
    """Enter says yes. With no terminal, the answer is no."""
    while sys.stdin.isatty():
        answer = typed(input, f"{question} [Y/n]: ").lower()
        if answer in ("", "y", "yes"):
            return True
        if answer in ("n", "no"):
            break
    return False


def ask_secret(variable: str, question: str) -> None:
    """Never a flag: other users can read a command line."""
    while not is_set(variable):
        if not sys.stdin.isatty():
            raise ConfigError(f"there is no terminal to ask at. Set the variable {variable}.")
        os.environ[variable] = typed(getpass, f"{question} (not shown): ")


def typed(read: Callable[[str], str], prompt: str) -> str:
    """Read a line. Ctrl-C ends that at once, where asyncio's handler would wait for Enter."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return read(prompt).strip()
    except (EOFError, KeyboardInterrupt):
        print()
        raise CauceError("stopped. Nothing was written.") from None
    finally:
        signal.signal(signal.SIGINT, before)
