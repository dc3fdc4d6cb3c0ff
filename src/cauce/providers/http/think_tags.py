"""Reasoning that a model writes inline, between think tags. A pure state machine."""

import re

from cauce.providers.http.reader import Reader

_TAGS = ("<think>", "</think>", "<thinking>", "</thinking>")
_TOKEN = re.compile(r"(</?think(?:ing)?>|``*|\n\n)")
"""Each branch begins with a literal, which lets `re` skip to the next one."""
_UNFINISHED = re.compile(r"(?:<[/a-z]{0,9}|`{1,40}|\n)\Z")
_SLICE_CHARS = 16_000
"""One call of `re` keeps every other thread waiting."""


class ThinkTags:
    """Tells a reader which text is reasoning and which is the answer. That reader owns it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._held = ""
        self._inside: list[str] | None = None
        self._code = ""
        """The backticks that opened the code that the text is in."""
        self._tagged = False
        self._spoken = False

    def feed(self, text: str) -> None:
        if len(text) <= _SLICE_CHARS:
            self._feed_slice(text)
            return
        for at in range(0, len(text), _SLICE_CHARS):
            self._feed_slice(text[at : at + _SLICE_CHARS])

    def finish(self) -> None:
        self._pass(self._held)
        self._held = ""
        if self._inside and self._spoken:  # Prose that only mentioned the tag.
            self._reader.say("".join(self._inside))

    def _feed_slice(self, text: str) -> None:
        text, self._held = self._held + text, ""
        if "<" not in text and "`" not in text and not self._code:
            self._pass(text)
            return
        found = _UNFINISHED.search(text, max(len(text) - 40, 0))
        if found and (found[0][0] != "<" or any(tag.startswith(found[0]) for tag in _TAGS)):
            text, self._held = text[: found.start()], found[0]
        if self._held == "\n" and text.endswith("\n"):
            text, self._held = text + "\n", ""
        run: list[str] = []  # Passed on as one, or each backtick would be an event of its own.
        for token in _TOKEN.split(text):
            if token in _TAGS and not self._code:
                self._pass("".join(run))
                self._tag(token)
                run = []
            else:
                self._track_code(token)
                run.append(token)
        self._pass("".join(run))

    def _track_code(self, token: str) -> None:
        if self._inside is None and token.startswith("`"):
            if not self._code:
                self._code = token
            elif len(token) == len(self._code) or len(token) > len(self._code) > 2:
                self._code = ""
        elif token == "\n\n" and len(self._code) < 3:
            self._code = ""

    def _tag(self, tag: str) -> None:
        if not tag.startswith("</"):
            self._inside = self._inside or [tag]
        elif self._inside is not None:
            self._inside = None
        elif not self._tagged:  # The chat template held the opener.
            self._reader.think(self._reader.unsay())
            self._spoken = False
        self._tagged = True

    def _pass(self, text: str) -> None:
        if self._inside is not None:
            self._inside.append(text)
            self._reader.think(text)
            return
        if not self._spoken:
            text = text.lstrip() if self._tagged else text
            self._spoken = bool(text.strip())
        self._reader.say(text)
