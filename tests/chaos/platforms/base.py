"""What a storm needs of a platform."""

from contextlib import nullcontext


class Platform:
    """The other side of one lane's channel. It fails as the weather says.

    A subclass has `running`, which opens the rooms and sets `config`; `say(room, text)`, which
    returns the message's id; and `press(room, message_id, key)`.
    """

    def __init__(self, number, lane, weather, leaks):
        self.number = number
        self.lane = lane
        self.weather = weather
        self.leaks = leaks
        self.rooms = {}
        self.config = {}
        self.env = {}
        self.violations = []
        """Requests that the real service would have refused as malformed."""

    def watching(self, room):
        """A person has the room open."""
        return nullcontext()

    async def catch_up(self):
        """Returns once the rooms show all that cauce has sent."""

    async def look_at_every_room(self):
        """For the judge, while cauce still runs."""
        await self.catch_up()

    def will_not_repeat(self, task):
        """Whether cauce has acknowledged the message, so that it is not handed over again."""
        return bool(task.id)
