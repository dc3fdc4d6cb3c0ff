"""What cauce says in a room beside the turns, and takes back once it is no longer true."""

from cauce.delivery.reply import Reply


class Remark:
    """One message from cauce that is no part of a reply. The room's side queue carries it."""

    def __init__(self, text: str, reply: Reply) -> None:
        self.text = text
        self.is_outdated = False
        self._reply = reply

    async def run(self) -> None:
        """Post it; or, once it is outdated, remove whatever was posted."""
        if not self.is_outdated:
            await self._reply.interject(self.text)
        elif self._reply.channel.durable:  # What a terminal has printed stays.
            await self._reply.deliver([])
