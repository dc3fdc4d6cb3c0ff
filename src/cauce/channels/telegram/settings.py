"""The keys of a `telegram` channel."""

from typing import Annotated, ClassVar

from cauce.core.settings import EnvName, IdForm, ModeSettings, Url, doc


class TelegramSettings(ModeSettings, frozen=True, kw_only=True):
    """An entry of `channels` with `type: telegram`. The `Config` owns it."""

    room_form: ClassVar[IdForm] = IdForm(
        r"-?[1-9][0-9]{0,18}", "a numeric chat id. /status shows it"
    )
    thread_form: ClassVar[IdForm] = IdForm(r"[1-9][0-9]{0,18}", "the number of a topic")

    token_env: Annotated[EnvName, doc("The variable that holds the bot's token.")]
    api_url: Annotated[Url, doc("The Bot API server.")] = "https://api.telegram.org"
    native_drafts: Annotated[bool, doc("In private chats, use Telegram's previews.")] = True

    def __post_init__(self) -> None:
        self.check_ids(r"\d+", "a numeric user id. Write to the bot, and its log will give yours")
