"""Writing a config of one agent and one channel. It overwrites nothing."""

from pathlib import Path

from cauce.cli.init import env_file
from cauce.cli.init.agent import ask_for_model, choose
from cauce.cli.init.channel import ask_for_channel
from cauce.cli.init.project import ask_for_project
from cauce.cli.init.questions import Answers
from cauce.config.yaml_writing import item_lines
from cauce.core.errors import ConfigError
from cauce.providers.registry import default_registry

_HEADER = "# `cauce doctor` checks this file, and `cauce serve` runs it. Secrets are in .env."
_COMMENTS = {
    "sandbox": "files and commands need no approval; a new host asks you",
    "allowed_tools": "run unasked",
    "ask_tools": "ask you first",
    "check": "cauce runs it after each change, and before a merge",
    "allow_from": "nobody else is answered",
    "on_busy": "a message in mid-turn goes to the agent at work",
}


async def write_new_config(path: Path, given: Answers) -> None:
    folder = path.absolute().parent
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder. Create it first.")
    env_file.export(folder / ".env")
    model = await ask_for_model(given.model)
    model_settings, _ = default_registry().read_settings(model, {}, folder)
    project = await ask_for_project(folder, given.working_dir)
    choices = await choose(model, model_settings, project, given.check)
    channel = await ask_for_channel(given, folder)

    settings = {"working_dir": project.working_dir} | choices.settings
    agent = {"name": project.agent_name(), "model": model, "model_config": settings}
    about = "a git worktree for each conversation" if project.in_worktrees else "where tools work"
    comments = _COMMENTS | {"working_dir": about}
    lines = [_HEADER]
    for section, entry in (("agents", agent), ("channels", channel)):
        lines.append(f"{section}:")
        lines += [f"  {line}" for line in item_lines(entry, comments)]

    tokens = [name for key, name in channel.items() if key.endswith("_env")]
    await env_file.save(folder / ".env", choices.variables + tokens)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {path}. Next: `cauce doctor`, then `cauce serve`.")
