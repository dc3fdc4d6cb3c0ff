"""Deciding on a channel: its platform, its tokens, and the one person whom it answers."""

import os
from pathlib import Path
from typing import Any

import platformdirs

from cauce.channels.registry import BUILT_IN, build_channel, read_channel
from cauce.cli.init.pairing import learn_owner
from cauce.cli.init.questions import Answers, ask, ask_secret

_SECRETS = {
    "matrix": {"password_env": ("MATRIX_PASSWORD", "The bot account's password")},
    "telegram": {"token_env": ("TELEGRAM_TOKEN", "The token from @BotFather")},
    "discord": {"token_env": ("DISCORD_TOKEN", "The bot's token")},
    "slack": {
        "token_env": ("SLACK_BOT_TOKEN", "The bot token, xoxb-…"),
        "app_token_env": ("SLACK_APP_TOKEN", "The app-level token, xapp-…"),
    },
}


async def ask_for_channel(given: Answers, folder: Path) -> dict[str, Any]:
    """Its entry in `channels`, once the platform has accepted its tokens."""
    kind = (given.channel or ask(f"Channel ({', '.join(BUILT_IN)})", "--channel", "web")).lower()
    entry = _account(kind, given)
    state_dir = platformdirs.user_state_path("cauce")
    channel = build_channel(read_channel(entry, folder), state_dir, os.environ)
    try:
        if kind != "web":
            account = await channel.check()
            print(f"The bot is {account}.")
            entry["allow_from"] = [given.owner or await learn_owner(channel, account, state_dir)]
    finally:
        await channel.close()
    entry["on_busy"] = "steer"
    read_channel(entry, folder)  # Raises if the owner's id has the wrong form.
    return entry


def _account(kind: str, given: Answers) -> dict[str, Any]:
    entry = {"type": kind}
    if given.api_url:
        entry["api_url"] = given.api_url
    keys = _SECRETS.get(kind, {})
    if kind == "matrix":
        user = given.user_id or ask("The bot's account, as @name:server", "--user-id")
        entry["user_id"] = user
        guess = f"https://{user.partition(':')[2]}"
        entry["homeserver"] = given.homeserver or ask("Its homeserver", "--homeserver", guess)
        if os.environ.get("MATRIX_TOKEN"):
            keys = {"token_env": ("MATRIX_TOKEN", "")}
    for key, (variable, question) in keys.items():
        ask_secret(variable, question)
        entry[key] = variable
    return entry
