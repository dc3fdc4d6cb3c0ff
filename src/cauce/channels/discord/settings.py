"""The keys of a `discord` channel."""

from typing import Annotated, ClassVar

from cauce.core.settings import EnvName, IdForm, ModeSettings, Url, doc

DEFAULT_API = "https://discord.com/api/v10"


class DiscordSettings(ModeSettings, frozen=True, kw_only=True):
    """An entry of `channels` with `type: discord`. The `Config` owns it."""

    room_form: ClassVar[IdForm] = IdForm(r"[0-9]{1,20}", "a numeric channel id. /status shows it")
    thread_form: ClassVar[IdForm] = IdForm("", "needed. On Discord, give a thread as the `room`")

    token_env: Annotated[EnvName, doc("The variable that holds the bot's token.")]
    message_content: Annotated[
        bool, doc("Use the privileged intent, to read messages that do not mention the bot.")
    ] = False
    api_url: Annotated[Url, doc("The REST API.")] = DEFAULT_API

    def __post_init__(self) -> None:
        self.check_ids(r"\d+", "a numeric user id. Write to the bot, and its log will give yours")
