"""The keys of a `matrix` channel."""

import re
from typing import Annotated, ClassVar

from cauce.core.errors import ConfigError
from cauce.core.settings import EditInterval, EnvName, IdForm, ModeSettings, Url, doc

_ID = r"@[^:\s]+:\S+"


class MatrixSettings(ModeSettings, frozen=True, kw_only=True):
    """An entry of `channels` with `type: matrix`. The `Config` owns it."""

    room_form: ClassVar[IdForm] = IdForm(r"!\S+", 'a room id, such as "!abc:example.org"')
    thread_form: ClassVar[IdForm] = IdForm(r"\$\S+", "an event id. /status shows it")

    homeserver: Annotated[Url, doc("The address of the client API.")]
    user_id: Annotated[str, doc("The bot's account, as `@name:server`.")]
    token_env: Annotated[EnvName | None, doc("The variable that holds its access token.")] = None
    password_env: Annotated[EnvName | None, doc("Or the one that holds its password.")] = None
    draft_update_interval_ms: EditInterval = 1500

    def __post_init__(self) -> None:
        if not re.fullmatch(_ID, self.user_id.strip()):
            raise ConfigError('expected a Matrix id, such as "@bot:example.org".', ("user_id",))
        self.check_ids(_ID, 'a Matrix id, such as "@me:example.org"')
        if bool(self.token_env) == bool(self.password_env):
            raise ConfigError("give either `token_env` or `password_env`.")
