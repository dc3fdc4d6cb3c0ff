"""Just enough of the shell's grammar to tell that a command line does only what its words say."""

import re
import shlex

MAX_CHARS = 100_000

_WORD = r"""(?:[\w@%+=:,./~^*?{}-]|'[^']*'|"(?:[^"$`\\]|\\["\\n])*+")++"""
_TOKEN = re.compile(rf"[ \t]*(?:2>&1(?![^\s;&|])|(&&|\|\||[;|\n])|({_WORD}))")
_HAVE_SUBCOMMANDS = {
    *("git", "gh", "npm", "pnpm", "yarn", "bun", "uv", "pip", "poetry", "cargo", "go", "make"),
    *("docker", "podman", "kubectl", "helm", "terraform", "systemctl", "apt", "apt-get", "brew"),
}
_RESERVED = {
    "if",
    "for",
    "while",
    "until",
    "case",
    "select",
    "function",
    "coproc",
    "{",
    "do",
    "then",
}
_RUN_ANYTHING = {
    *("setsid", "stdbuf", "ionice", "taskset", "flock", "chroot", "unshare", "strace", "builtin"),
    *("busybox", "script", "parallel", "trap", "alias", "export", "fish", "ksh", "pipx", "bunx"),
    *("sh", "bash", "zsh", "dash", "env", "sudo", "su", "doas", "eval", "exec", "command", "time"),
    *("xargs", "find", "nohup", "nice", "timeout", "watch", "ssh", "awk", "sed", "source", ""),
    *("python", "node", "deno", "npx", "uvx", "perl", "ruby", "php"),
}


def simple_commands(line: str) -> list[list[str]] | None:
    """The words of each command in a list or pipeline.

    None if the line holds anything else: a variable, a substitution, a redirection, a subshell.
    """
    if len(line := line.strip(" \t\n")) > MAX_CHARS:
        return None
    commands: list[list[str]] = [[]]
    at = 0
    while at < len(line):
        if not (token := _TOKEN.match(line, at)):
            return None
        if token[1]:
            commands.append([])
        elif token[2]:
            commands[-1].append("".join(shlex.split(token[2])))
        at = token.end()
    return [words for words in commands if words] or None


def command_prefixes(line: str) -> list[str]:
    """For each command of a line, the words that say what it does. Empty if they cannot tell."""
    prefixes = []
    for words in simple_commands(line) or []:
        program = words[0].rpartition("/")[2].rstrip("0123456789.")
        if program in _RESERVED:
            return []
        count = 1
        if "=" in words[0] or program in _RUN_ANYTHING:
            count = len(words)
        elif program in _HAVE_SUBCOMMANDS:
            plain = len(words) > 1 and re.fullmatch(r"[a-z][\w-]*", words[1])
            count = (
                2
                if plain and words[1] not in ("run", "exec", "config", "x", "dlx", "tool")
                else len(words)
            )
        prefixes.append(shlex.join(words[:count]))
    return list(dict.fromkeys(prefixes))
