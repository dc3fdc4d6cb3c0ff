"""The keys of a `slack` channel."""

from typing import Annotated, ClassVar

from cauce.core.settings import DraftSettings, EditInterval, EnvName, IdForm, Url, doc


class SlackSettings(DraftSettings, frozen=True, kw_only=True):
    """An entry of `channels` with `type: slack`. The `Config` owns it."""

    room_form: ClassVar[IdForm] = IdForm(r"[CDG][A-Z0-9]+", "a channel id, such as C012ABCDEF")
    thread_form: ClassVar[IdForm] = IdForm(
        r"[0-9]+\.[0-9]+", "the `ts` of a message. /status shows it"
    )

    token_env: Annotated[EnvName, doc("The variable that holds the bot token, `xoxb-…`.")]
    app_token_env: Annotated[EnvName, doc("The one that holds the app-level token, `xapp-…`.")]
    api_url: Annotated[Url, doc("The Web API.")] = "https://slack.com/api"
    draft_update_interval_ms: EditInterval = 1200

    def __post_init__(self) -> None:
        self.check_ids(r"(?i)[UW][A-Z0-9]+", "a member id, such as U012ABCDEF. See your profile")
