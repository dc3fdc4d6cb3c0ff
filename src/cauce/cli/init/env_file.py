"""The `.env` beside a config. It is only appended to, and git is told to ignore it."""

import os
from pathlib import Path

from cauce.cli.init.project import repository_at
from cauce.config.files import read_env
from cauce.core.errors import ConfigError


def export(env_file: Path) -> None:
    """What it holds need not be asked for."""
    for name, value in _stored(env_file).items():
        os.environ.setdefault(name, value)


def missing_from(env_file: Path, variables: list[str]) -> list[str]:
    stored = _stored(env_file)
    return [name for name in dict.fromkeys(variables) if not stored.get(name, "").strip()]


async def save(env_file: Path, variables: list[str]) -> None:
    """Append those that it lacks, with the values that they have in this process."""
    lines = []
    for name in missing_from(env_file, variables):
        value = os.environ[name].strip().replace("\\", "\\\\").replace("'", "\\'")
        lines.append(f"{name}='{value}'")
    try:
        env_file.touch(mode=0o600)
        env_file.chmod(0o600)
        _append(env_file, lines)
    except OSError as error:
        raise ConfigError(f"cannot write {env_file}: {error.strerror}.") from None
    await _keep_from_git(env_file)


def _stored(env_file: Path) -> dict[str, str]:
    return read_env(env_file) if env_file.is_file() else {}


async def _keep_from_git(env_file: Path) -> None:
    git = await repository_at(env_file.parent)
    if git is None:
        return

    async def could_be_committed(*options: str) -> bool:
        return (await git.run("check-ignore", *options, env_file.name)).returncode == 1

    ignore_file = env_file.with_name(".gitignore")
    # git reads no .gitignore that is a link, and the link may lead anywhere.
    if await could_be_committed("--no-index") and not ignore_file.is_symlink():
        try:
            _append(ignore_file, [env_file.name])
            print(f"Added {env_file.name} to {ignore_file}.")
        except OSError as error:
            print(f"Cannot write {ignore_file}: {error.strerror}.")
    if await could_be_committed("--no-index"):
        print(f"git could commit {env_file}, which holds secrets. Have git ignore it.")
    elif await could_be_committed():
        print(f"git tracks {env_file}, which holds secrets. There, run: git rm --cached .env")


def _append(file: Path, lines: list[str]) -> None:
    """Each on a line of its own, with the line ending that the file has."""
    before = file.read_bytes() if file.exists() else b""
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    added = b"".join(os.fsencode(line) + newline for line in lines)
    if added and before and not before.endswith(b"\n"):
        added = newline + added
    with file.open("ab") as opened:
        opened.write(added)
