"""The requests of a turn that wait for their `Answer`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from cauce.core.session import Answer


class OpenRequests:
    """Brings each answer to the one who asked. Whoever puts the requests owns it."""

    def __init__(self) -> None:
        self._answers: dict[str, asyncio.Future[Answer]] = {}

    def __len__(self) -> int:
        return len(self._answers)

    @property
    def unanswered(self) -> list[str]:
        return [request_id for request_id, answer in self._answers.items() if not answer.done()]

    @contextmanager
    def expecting(self, request_id: str) -> Iterator[asyncio.Future[Answer]]:
        """The request is open in the block, which is given its future answer."""
        self._answers[request_id] = asyncio.get_running_loop().create_future()
        try:
            yield self._answers[request_id]
        finally:
            del self._answers[request_id]

    def answer(self, answer: Answer) -> None:
        """An unknown or repeated id does nothing."""
        if (waiting := self._answers.get(answer.request_id)) and not waiting.done():
            waiting.set_result(answer)
