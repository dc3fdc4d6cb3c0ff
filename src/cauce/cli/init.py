"""`cauce init`: a few questions, and then a config and a `.env`. It overwrites nothing."""

import json
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from getpass import getpass
from pathlib import Path

import platformdirs

from cauce.channels.registry import BUILT_IN, build_channel, read_channel
from cauce.cli.check_proposal import proposed_check
from cauce.cli.pairing import learn_owner
from cauce.cli.setup import available_models
from cauce.config.files import read_env, read_text
from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.core.rules import Boundary
from cauce.core.settings import WORKTREE, SandboxSettings
from cauce.process.launcher import PlainLauncher
from cauce.providers.claude_code.settings import CREDENTIALS, OAUTH_TOKEN
from cauce.providers.registry import default_registry
from cauce.sandbox.setup import SandboxUnavailable, build_walls
from cauce.workspace.git import Git, NoRepository
from cauce.workspace.seed import refuse_partial_clone

_SECRETS = {
    "matrix": {"password_env": ("MATRIX_PASSWORD", "The bot account's password")},
    "telegram": {"token_env": ("TELEGRAM_TOKEN", "The token from @BotFather")},
    "discord": {"token_env": ("DISCORD_TOKEN", "The bot's token")},
    "slack": {
        "token_env": ("SLACK_BOT_TOKEN", "The bot token, xoxb-…"),
        "app_token_env": ("SLACK_APP_TOKEN", "The app-level token, xapp-…"),
    },
}
_CONFIG = """\
# `cauce doctor` checks this file, and `cauce serve` runs it. Secrets are in .env.
agents:
  - name: assistant
    model: {model}
    model_config:
      working_dir: {folder}  # {about}
{rules}
channels:
{channel}
"""
_SANDBOXED = "      sandbox: true  # files and commands need no approval; a new host asks you"
_CHECK = "\n      check: {}  # cauce runs it after each change, and before a merge"
_ASKING = """\
      allowed_tools: [read_file, send_file]  # run unasked
      ask_tools: [write_file, bash]  # ask you first"""


@dataclass
class Answers:
    """What the flags of `cauce init` have answered. The rest is asked for."""

    model: str | None
    channel: str | None
    working_dir: str | None
    owner: str | None
    homeserver: str | None
    user_id: str | None
    api_url: str | None
    check: str | None = None


async def init(path: Path, given: Answers) -> None:
    folder = path.absolute().parent
    if path.exists() or path.is_symlink():
        raise ConfigError(f"{path} exists, and is left as it is. Check it with `cauce doctor`.")
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder. Create it first.")
    stored = read_env(folder / ".env") if (folder / ".env").is_file() else {}
    for name, value in stored.items():
        os.environ.setdefault(name, value)
    found = await available_models()
    print("Models found:", *(f"\n  {name}: {why}" for name, why in found), sep="")
    model = given.model or _ask("Model", "--model", found[0][0])
    variables = [default_registry().read_settings(model, {}, folder)[0].key_variable or ""]
    if variables[0]:
        _secret(variables[0], "The model's API key")
    workdir = given.working_dir or _ask(
        "The folder that it works in", "--working-dir", await _suggested_folder(folder)
    )
    if workdir != WORKTREE and not (folder / Path(workdir).expanduser()).is_dir():
        raise ConfigError(f"{workdir} is not a folder. Create it, or name another.")
    check = await _check(folder, workdir, given.check)
    sandboxed = await _sandbox_works(folder, workdir)
    if sandboxed and model.lower().partition("/")[0] == "claude-code":
        credential = _claude_credential()
        sandboxed = credential is not None
        variables.append(credential or "")
    kind = (given.channel or _ask(f"Channel ({', '.join(BUILT_IN)})", "--channel", "web")).lower()
    entry = _entry(kind, given)
    variables += [name for key, name in entry.items() if key.endswith("_env")]
    state_dir = platformdirs.user_state_path("cauce")
    channel = build_channel(read_channel(entry, folder), state_dir, os.environ)
    try:
        if kind != "web":
            print(f"The bot is {(account := await channel.check())}.")
            entry["allow_from"] = given.owner or await learn_owner(channel, account, state_dir)
    finally:
        await channel.close()
    read_channel(entry, folder)
    new_variables = [name for name in variables if name and name not in stored]
    rules = _SANDBOXED if sandboxed else _ASKING
    if check:
        rules += _CHECK.format(json.dumps(check, ensure_ascii=False))
    _write(path, model, workdir, rules, entry, new_variables)
    print(f"Wrote {path}. Next: `cauce doctor`, then `cauce serve`.")


async def _check(folder: Path, workdir: str, given: str | None) -> str:
    """Empty for none."""
    project = folder / Path(workdir).expanduser()
    if workdir == WORKTREE:
        project = folder
        with suppress(StartError):
            project = (await Git.find(folder, os.environ, PlainLauncher())).work_tree or folder
    if given is None and (proposed := proposed_check(project)):
        given = _ask("The command that checks its work, or `none`", "--check", proposed)
    if not given or given.strip().lower() in ("", "none"):
        return ""
    print(f"The check is `{given}`.")
    if workdir == WORKTREE:
        print("A new worktree has only what is committed. Install the rest in `worktree.setup`.")
    return given


async def _sandbox_works(folder: Path, workdir: str) -> bool:
    plain = None if workdir == WORKTREE else (folder / Path(workdir).expanduser()).resolve()
    try:
        await build_walls(SandboxSettings(), Boundary(), os.environ, plain)
        if plain is None:
            with suppress(NoRepository):  # `doctor` says so, with or without a sandbox.
                git = await Git.find(folder, os.environ, PlainLauncher())
                await refuse_partial_clone(git, "HEAD")
    except SandboxUnavailable as error:
        print(f"No sandbox, so each command will ask you first. {error.cure}")
    except ConfigError as error:
        print(f"No sandbox, so each command will ask you first: {error.problem}")
    else:
        print("The sandbox works here.")
        return True
    return False


def _claude_credential() -> str | None:
    """The variable whose value pays for Claude Code. Its login cannot be used in a sandbox."""
    for name in CREDENTIALS:
        if os.environ.get(name, "").strip():
            return name
    print("Claude Code needs a token there. Run `claude setup-token` in another terminal.")
    if sys.stdin.isatty() and (token := _typed(getpass, "The token, or Enter for no sandbox: ")):
        os.environ[OAUTH_TOKEN] = token
        return OAUTH_TOKEN
    print(f"No sandbox without {OAUTH_TOKEN}, so each command will ask you first.")
    return None


def _entry(kind: str, given: Answers) -> dict[str, str]:
    entry = {"type": kind} | ({"api_url": given.api_url} if given.api_url else {})
    keys = _SECRETS.get(kind, {})
    if kind == "matrix":
        entry["user_id"] = user = given.user_id or _ask(
            "The bot's account, as @name:server", "--user-id"
        )
        guess = f"https://{user.partition(':')[2]}"
        entry["homeserver"] = given.homeserver or _ask("Its homeserver", "--homeserver", guess)
        keys = {"token_env": ("MATRIX_TOKEN", "")} if os.environ.get("MATRIX_TOKEN") else keys
    for key, (variable, question) in keys.items():
        _secret(variable, question)
        entry[key] = variable
    return entry


def _ask(question: str, flag: str, default: str = "") -> str:
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while sys.stdin.isatty():
        if answer := _typed(input, prompt) or default:
            return answer
    if not default:
        raise ConfigError(f"there is no terminal to ask at. Pass {flag}.")
    return default


def _secret(variable: str, question: str) -> None:
    """Never a flag: other users can read a command line."""
    while not os.environ.get(variable, "").strip():
        if not sys.stdin.isatty():
            raise ConfigError(f"there is no terminal to ask at. Set the variable {variable}.")
        os.environ[variable] = _typed(getpass, f"{question} (not shown): ")


def _typed(read: Callable[[str], str], prompt: str) -> str:
    """asyncio's own handler would put off a Ctrl-C until the line was finished."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return read(prompt).strip()
    except (EOFError, KeyboardInterrupt):
        print()
        raise CauceError("stopped. Nothing was written.") from None
    finally:
        signal.signal(signal.SIGINT, before)


async def _suggested_folder(folder: Path) -> str:
    try:
        git = await Git.find(folder, os.environ, PlainLauncher())
    except StartError:
        return "."
    return WORKTREE if await git.commit("HEAD") else "."


def _write(
    path: Path, model: str, workdir: str, rules: str, entry: dict[str, str], variables: list[str]
) -> None:
    def scalar(text: str) -> str:
        return (
            text
            if re.fullmatch(r"[A-Za-z][\w./-]*", text)
            else json.dumps(text, ensure_ascii=False)
        )

    lines = [
        f"{key}: [{scalar(value)}]  # nobody else is answered"
        if key == "allow_from"
        else f"{key}: {scalar(value)}"
        for key, value in entry.items()
    ]
    about = "a git worktree for each conversation" if workdir == WORKTREE else "where tools work"
    text = _CONFIG.format(
        model=scalar(model),
        folder=scalar(workdir),
        about=about,
        rules=rules,
        channel="  - " + "\n    ".join(lines),
    )
    env = path.with_name(".env")
    try:
        env.touch(mode=0o600)
        env.chmod(0o600)
        with env.open("a", encoding="utf-8") as file:
            if variables and read_text(env)[-1:] not in ("", "\n"):
                file.write("\n")
            for name in variables:
                value = os.environ[name].strip().replace("\\", "\\\\").replace("'", "\\'")
                file.write(f"{name}='{value}'\n")
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename}: {error.strerror}.") from None
