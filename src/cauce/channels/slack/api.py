"""slack-sdk's Web API client, with one attempt for each call and cauce's errors."""

import logging
import time
from collections.abc import Awaitable
from typing import Any
from urllib.parse import urlsplit

from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.web.async_client import AsyncWebClient

from cauce.channels.http import (
    CALL_SECS,
    FILE_SECS,
    clock_ahead_secs,
    despite_rate_limits,
    reaching,
    read_file,
)
from cauce.channels.slack.settings import SlackSettings
from cauce.core import wire
from cauce.core.environment import Environment, secret
from cauce.core.errors import ChannelError, MarkupRefused, MessageGone, RateLimited, Unreachable
from cauce.core.incoming import Attachment
from cauce.core.wire import Json
from cauce.network import Connections, proxy_for

sdk_log = logging.getLogger("cauce.slack_sdk")
sdk_log.setLevel(logging.CRITICAL)  # Failures are reported here.

_WAIT_SECS = 5  # Where Slack names no wait. It lets an app post about once a second.

_FILE_HOSTS = (".slack.com", ".slack-gov.com")

_RATE_LIMITED = ("ratelimited", "rate_limited")
_PASSING = (
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
    "update_failed",
    "file_update_failed",
    # These three last as long as a workspace or a channel is being migrated.
    "org_login_required",
    "team_added_to_org",
    "external_channel_migrating",
)
_GONE = ("message_not_found", "cant_update_message", "edit_window_closed")
_MARKUP = (
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_chunks",
    "block_mismatch",
    "msg_too_long",
    "msg_blocks_too_long",
    "msg_blocks_too_many",
    "no_text",
    # Plain text has no links.
    "slack_connect_canvas_sharing_blocked",
    "slack_connect_file_link_sharing_blocked",
    "slack_connect_lists_sharing_blocked",
)
_BAD_TOKEN = (
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
)
_REMEDIES = {
    "not_in_channel": "Invite the bot to that channel.",
    "messages_tab_disabled": "Turn on the Messages tab under App Home.",
    "message_limit_exceeded": "The workspace has reached its limit of messages.",
    "accesslimited": "The app may not be used from this machine's address.",
}


class Refused(ChannelError):
    """Slack refused a call, for a reason that has no error of its own."""

    def __init__(self, code: str, remedy: str) -> None:
        self.code = code
        super().__init__(f"Slack refused: {code}. {remedy}".strip())


class Api:
    """One app's calls to the Web API. The `Slack` channel owns it, and closes it."""

    def __init__(self, settings: SlackSettings, environ: Environment) -> None:
        self._settings = settings
        self.clock_ahead_secs = 0.0
        self._token = secret(environ, settings.token_env, "token_env")
        self.app_token = secret(environ, settings.app_token_env, "app_token_env")
        self._connections = Connections(settings.api_url, environ)
        self.close = self._connections.close
        # The SDK's own retry of a broken connection could post or append twice.
        self._web = AsyncWebClient(
            self._token, f"{settings.api_url}/", retry_handlers=[], logger=sdk_log
        )
        self._web.proxy = proxy_for(settings.api_url, environ)  # The SDK pays no heed to NO_PROXY.

    @property
    def web(self) -> AsyncWebClient:
        self._web.session = self._connections.session
        return self._web

    def now(self) -> float:
        """By Slack's clock."""
        return time.time() - self.clock_ahead_secs

    async def write(self, method: str, **body: Any) -> Json:
        return await self.call(self.web.api_call(method, json={k: v for k, v in body.items() if v}))

    async def read(self, method: str, seconds: float = CALL_SECS, **params: Any) -> Json:
        given = {key: value for key, value in params.items() if value}
        return await self.call(self.web.api_call(method, params=given), seconds)

    async def page(self, method: str, cursor: str, params: Json) -> tuple[Json, str]:
        """One page of a list, and the cursor of the next, if any. Waits out a rate limit."""
        page = await despite_rate_limits(lambda: self.read(method, cursor=cursor, **params))
        return page, wire.text(wire.table(page, "response_metadata"), "next_cursor")

    async def socket_url(self) -> str:
        opening = self.web.apps_connections_open(app_token=self.app_token)
        return str((await self.call(opening, variable=self._settings.app_token_env))["url"])

    async def download(self, file: Attachment) -> bytes:
        if not self._is_on_slack(file.ref):
            raise ChannelError("it is not stored on Slack")  # The token goes nowhere else.
        async with reaching("Slack", FILE_SECS):
            headers = {"Authorization": f"Bearer {self._token}"}
            response = await self._connections.session.get(file.ref, headers=headers)
            data = await read_file(response)
        # A token that may not read the file is led to the sign-in page, with HTTP 200.
        is_a_page = file.name.lower().endswith((".html", ".htm")) and not response.history
        if response.content_type == "text/html" and not is_a_page:
            raise ChannelError("Slack does not let the bot read it. It needs the scope files:read")
        return data

    async def call(
        self, request: Awaitable[Any], seconds: float = CALL_SECS, variable: str = ""
    ) -> Json:
        try:
            async with reaching("Slack", seconds):
                response = await request
        except SlackRequestError:
            raise Unreachable("Slack did not take the upload") from None
        except SlackApiError as error:
            raise _failure(error.response, variable or self._settings.token_env) from None
        self.clock_ahead_secs = clock_ahead_secs(response.headers.get("Date"))
        return dict(response.data)

    def _is_on_slack(self, url: str) -> bool:
        given, api = urlsplit(url), urlsplit(self._settings.api_url)
        if (given.scheme, given.netloc) == (api.scheme, api.netloc):
            return True
        return given.scheme == "https" and (given.hostname or "").endswith(_FILE_HOSTS)


def _failure(response: Any, variable: str) -> ChannelError:
    status = getattr(response, "status_code", None) or response.status
    data = getattr(response, "data", None)
    if not isinstance(data, dict):
        data = {}
    code = str(data.get("error", ""))
    if status == 429 or code in _RATE_LIMITED:
        wait = str(response.headers.get("Retry-After", ""))
        return RateLimited(int(wait) if wait.isdigit() else _WAIT_SECS)
    if status >= 500 or code in _PASSING or (status == 200 and not code):
        return Unreachable(f"Slack failed with {code or f'HTTP {status}'}")
    if code in _GONE:
        return MessageGone(code)
    if code in _MARKUP:
        return MarkupRefused(code)
    remedies = dict.fromkeys(_BAD_TOKEN, f"Put a valid token of the right kind in {variable}.")
    remedies["missing_scope"] = f"Add the scope {data.get('needed')} to the app, and reinstall it."
    remedies |= _REMEDIES
    return Refused(code or f"HTTP {status}", remedies.get(code, ""))
