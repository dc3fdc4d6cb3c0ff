"""Counts work in function calls, so that a test of cost needs no clock."""

import sys
from contextlib import contextmanager


class Work:
    """The calls made on this thread while `counting`, those into C included."""

    def __init__(self):
        self.total = 0
        self.longest_hold = 0
        """The most between two polls of the event loop."""
        self._at_last_poll = 0

    @contextmanager
    def counting(self):
        sys.setprofile(self._note)
        try:
            yield self
        finally:
            sys.setprofile(None)
            self._end_hold()

    @contextmanager
    def off_the_loop(self):
        """For work that stands in for a thread's. It is part of the total, and of no hold."""
        self._end_hold()
        yield
        self._at_last_poll = self.total

    def _note(self, frame, event, arg):
        if event == "c_call":
            self.total += 1
        elif event == "call":
            self.total += 1
            if frame.f_code.co_name == "select":
                self._end_hold()

    def _end_hold(self):
        self.longest_hold = max(self.longest_hold, self.total - self._at_last_poll)
        self._at_last_poll = self.total


def calls_of(function, *arguments):
    with Work().counting() as work:
        function(*arguments)
    return work.total
