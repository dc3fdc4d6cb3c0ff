"""The keys of a `web` channel."""

from typing import Annotated, ClassVar

import msgspec

from cauce.core.settings import DraftSettings, EditInterval, EnvName, IdForm, Port, doc

OWNER = "owner"
"""Whoever has the token."""


class WebSettings(DraftSettings, frozen=True, kw_only=True):
    """An entry of `channels` with `type: web`. The `Config` owns it."""

    room_form: ClassVar[IdForm] = IdForm(
        r"(?!status$)[A-Za-z0-9_-]{1,64}",
        "a name of letters, digits, `-` and `_`, other than `status`",
    )
    thread_form: ClassVar[IdForm] = IdForm("", "needed. The page has no threads")

    port: Annotated[Port, doc("0 takes any free one.")] = 8765
    host: Annotated[str, doc("The address to listen on.")] = "127.0.0.1"
    token_env: Annotated[EnvName | None, doc("Default: a random token, printed as a link.")] = None
    public_hosts: Annotated[list[str], doc("Names by which a proxy in front is reached.")] = (
        msgspec.field(default_factory=list)
    )
    draft_update_interval_ms: EditInterval = 80
