"""What is known of common programs, to tell how much one `always` may cover.

No such list is complete. A program that is in none of them is covered with any arguments.
"""

import re

from cauce.permissions.shell import Command, simple_commands

_RUN_ANYTHING = {
    *("setsid", "stdbuf", "ionice", "taskset", "flock", "chroot", "unshare", "strace", "builtin"),
    *("busybox", "script", "parallel", "trap", "alias", "export", "fish", "ksh", "pipx", "bunx"),
    *("sh", "bash", "zsh", "dash", "env", "sudo", "su", "doas", "eval", "exec", "command", "time"),
    *("xargs", "find", "nohup", "nice", "timeout", "watch", "ssh", "awk", "sed", "source", ""),
    *("python", "node", "deno", "npx", "uvx", "perl", "ruby", "php", "java", "lua", "gawk", "tar"),
    *("psql", "mysql", "mariadb", "sqlite", "redis-cli", "mongosh", "hash", "enable"),
}
_HAVE_SUBCOMMANDS = {
    *("git", "gh", "npm", "pnpm", "yarn", "bun", "uv", "pip", "poetry", "cargo", "go", "make"),
    *("docker", "podman", "kubectl", "helm", "terraform", "systemctl", "apt", "apt-get", "brew"),
}
_SUBCOMMANDS_THAT_RUN_ANYTHING = {"run", "exec", "config", "x", "dlx", "tool", "api"}
_OPTIONS_THAT_RUN_ANYTHING = (
    *("--exec", "--upload-pack", "--receive-pack", "--open-files-in-pager", "--output"),
    *("--config", "--template", "--eval", "--extcmd"),
)
# By subcommand, an argument with which git runs another program.
_RUN_ANYTHING_IN_GIT = {
    "grep": r"-\w*O",
    "clone": r"-\w*[uc]",
    "difftool": r"-\w*x",
    "bisect": r"run$",
    "submodule": r"foreach$",
}

_CHANGE_FOLDER = {"cd", "pushd", "popd", "source", "eval"}

_DESTRUCTIVE = {
    *("rm", "rmdir", "unlink", "shred", "truncate", "dd", "mv", "cp", "ln", "tee", "rsync", "scp"),
    *("chmod", "chown", "chgrp", "kill", "killall", "pkill", "crontab", "dropdb", "dropuser"),
    *("mkfs", "wipefs", "fdisk", "parted", "userdel", "shutdown", "reboot", "poweroff", "halt"),
}
_MANAGE_RESOURCES = {*_HAVE_SUBCOMMANDS, "docker-compose", "tofu", "aws", "gcloud", "az"}
_DESTRUCTIVE_SUBCOMMANDS = re.compile(
    r"(?:delete|destroy|drop|remove|rm|rmi|rb|prune|purge|uninstall|unpublish|clean|down|kill"
    r"|stop|terminate|apply|drain)(?:-|$)"
)
_DESTRUCTIVE_OPTIONS = ("--force", "--force-with-lease", "--delete", "--prune")

_DESTRUCTIVE_GIT = {
    *("clean", "restore", "rm", "rebase", "gc", "prune", "reflog", "update-ref"),
    *("filter-branch", "filter-repo"),
}
# By subcommand, an argument that loses work. git takes any unambiguous start of a long option.
_DESTRUCTIVE_IN_GIT = {
    "push": r"-\w*[fd]|--m|[+:]",
    "reset": r"--[hmk]",
    "branch": r"-\w*[fdDMC]",
    "tag": r"-\w*[fd]",
    "switch": r"-\w*[fC]|--di",
    "checkout": r"-\w*f",
    "fetch": r"-\w*[fpP]|\+",
    "stash": r"drop$|clear$",
    "worktree": r"remove$|prune$",
    "remote": r"remove$|rm$|prune$",
}


def is_destructive(command: Command) -> bool:
    """Whether it deletes, overwrites or ends something that may not be had again."""
    program, arguments = _program(command), [word.text for word in command[1:]]
    if program in _DESTRUCTIVE or _has_option(arguments, _DESTRUCTIVE_OPTIONS):
        return True
    if program in _RUN_ANYTHING or "=" in command[0].text:
        return "-delete" in arguments or any(_program([word]) in _DESTRUCTIVE for word in command)
    if program == "git":
        return bool(arguments) and _loses_work(arguments)
    if program == "curl":
        return any(argument.upper().endswith("DELETE") for argument in arguments)
    return program in _MANAGE_RESOURCES and any(map(_DESTRUCTIVE_SUBCOMMANDS.match, arguments))


def command_prefix(command: Command) -> Command | None:
    """The first words, which say what it does whatever follows. None if every word matters."""
    program, arguments = _program(command), [word.text for word in command[1:]]
    if "=" in command[0].text or program in _RUN_ANYTHING:
        return None
    if program not in _HAVE_SUBCOMMANDS:
        return command[:1]
    if not arguments or not re.fullmatch(r"[a-z][\w-]*", arguments[0]):
        return None
    if arguments[0] in _SUBCOMMANDS_THAT_RUN_ANYTHING:
        return None
    if program == "git" and _has_argument(arguments, _RUN_ANYTHING_IN_GIT):
        return None
    # A file can be named like an option.
    hidden_option = any(word.glob and word.could_be("--force") for word in command)
    if hidden_option or _has_option(arguments, _OPTIONS_THAT_RUN_ANYTHING):
        return None
    return command[:2]


def _program(command: Command) -> str:
    """`/usr/bin/python3.11` is `python`, and `mkfs.ext4` is `mkfs`."""
    name = command[0].text.rpartition("/")[2].lower().rstrip("0123456789.")
    return "mkfs" if name.startswith("mkfs.") else name


def _has_option(arguments: list[str], options: tuple[str, ...]) -> bool:
    """Many programs take the start of a long option, such as `--forc`, for the whole."""
    names = [argument.partition("=")[0] for argument in arguments]
    return any(option.startswith(name) for name in names for option in options if len(name) > 3)


def _loses_work(arguments: list[str]) -> bool:
    subcommand, *rest = arguments
    if subcommand in _DESTRUCTIVE_GIT:
        return True
    if subcommand == "checkout" and rest and rest[0] != "-b":
        return True  # `git checkout NAME` discards the changes to a file of that name.
    return _has_argument(arguments, _DESTRUCTIVE_IN_GIT)


def _has_argument(arguments: list[str], patterns: dict[str, str]) -> bool:
    """`patterns` are by subcommand, which is the first of the arguments."""
    subcommand, *rest = arguments
    return subcommand in patterns and any(re.match(patterns[subcommand], each) for each in rest)


def may_change_folder(line: str) -> bool:
    """For a shell that lives on after the line."""
    commands = simple_commands(line)
    if commands is None:
        return True
    words = {word.text for command in commands for word in command}
    return bool(words & _CHANGE_FOLDER) or any(command[0].text == "." for command in commands)
