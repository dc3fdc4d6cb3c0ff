"""What the sessions of all agent CLIs do alike: pass an answer or a stop on to their process."""

from typing import Generic

from cauce.core.session import Answer
from cauce.process.deadline import Deadline
from cauce.providers.agent_cli.lease import L, Lease, P, R


class LeasedSession(Generic[P, L, R]):
    """The base of a `Session` whose turns run in the process that its lease holds."""

    def __init__(self, lease: Lease[P, L, R]) -> None:
        self._lease = lease
        self._starting: Deadline | None = None
        """Stops the latest turn's wait for a process. That wait has no time limit."""

    async def answer(self, answer: Answer) -> None:
        if process := self._lease.process:
            process.answer(answer)

    async def interrupt(self) -> None:
        if self._starting:
            self._starting.stop()
        if process := self._lease.process:
            process.interrupt()

    async def close(self) -> None:
        if self._starting:
            self._starting.stop()
        await self._lease.close()
