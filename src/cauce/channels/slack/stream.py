"""A draft as one of Slack's native streams, which only append and last about five minutes.

Where a stream is refused, has ended, or cannot be trusted to hold what was sent, the same message
goes on as one that is edited.
"""

from collections.abc import Awaitable, Callable

from cauce.channels.slack import markup
from cauce.channels.slack.api import Api, Refused
from cauce.core.channel import EditedMessage, Editor, Post
from cauce.core.errors import MarkupRefused, Unreachable
from cauce.core.incoming import Address
from cauce.core.wire import Json


class Stream(EditedMessage):
    """A draft in a thread. The reply that opened it owns it."""

    append_only = True
    lifetime_secs = 240.0

    def __init__(
        self,
        editor: Editor,
        api: Api,
        address: Address,
        recipient: Callable[[Address], Awaitable[Json]],
        stopped: Callable[[Address, str], Awaitable[None]],
    ) -> None:
        super().__init__(editor, address)
        self._api = api
        self._recipient = recipient
        self._stopped = stopped
        self._sent = ""

    async def update(self, post: Post) -> None:
        if not await self._stream(post, "chat.appendStream" if self.id else "chat.startStream"):
            await super().update(post)

    async def finish(self, post: Post) -> None:
        if not (self.id and await self._stream(post, "chat.stopStream")):
            await super().update(post)
        self.append_only = False

    async def _stream(self, post: Post, method: str) -> bool:
        """Append what is new. Returns False if the message must be edited instead."""
        is_draft = method != "chat.stopStream"
        whole = markup.render(post.text)
        text = markup.settled(post.text) if is_draft else whole
        if post.plain or not (text.startswith(self._sent) or whole.startswith(self._sent)):
            self.append_only = False
        if not self.append_only:
            return False
        if is_draft and (text == self._sent or not text.startswith(self._sent)):
            return True
        more = text[len(self._sent) :]
        place: Json = {"ts": self.id}
        if not self.id:
            place = {"thread_ts": self._address.thread, **await self._recipient(self._address)}
        try:
            answer = await self._api.write(
                method, channel=self._address.room, markdown_text=more, **place
            )
        except Unreachable:
            self.append_only = self.id is None  # A second try could append it twice.
            raise
        except (Refused, MarkupRefused) as refusal:
            self.append_only = False
            if isinstance(refusal, Refused) and refusal.code == "stopped_by_user":
                await self._stopped(self._address, str(self.id))
            return False
        self.id, self._sent = self.id or answer["ts"], text
        return True
